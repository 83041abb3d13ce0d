const { exports: paths } = require('retrysafe/package.json') as { exports: object };

// Those that are left out are named after a package that they build on, and that is not installed here.
test.each(Object.keys(paths).filter((path) => !/viem|ethers|solana|hyperliquid|package/.test(path)))(
  '%s can be required',
  (path) => expect(Object.keys(require(path.replace('.', 'retrysafe')))).not.toEqual([]),
);
