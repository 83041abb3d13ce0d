// The test that starts the node passes what it needs beyond this.
module.exports = {
  networks: {
    hardhat: {
      mining: { auto: false },
      accounts: [],
      ...JSON.parse(process.env.HARDHAT_NETWORK_SETTINGS),
    },
  },
};
