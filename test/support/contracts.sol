// SPDX-License-Identifier: MIT
pragma solidity ^0.8.0;

/// An ERC-20 token with each of the ways in which real ones report a transfer.
contract Token {
    enum Manner { Reverts, ReturnsFalse, ReturnsNothing, TakesFee, PaysAnother, LogsOtherwise, LogsNothing }

    event Transfer(address indexed from, address indexed to, uint256 amount);
    event Transfer(address indexed from, address indexed to, uint256 amount, bytes data);

    uint8 public constant decimals = 6;
    mapping(address => uint256) public balanceOf;
    Manner public manner;
    bool public paused;

    function mint(address to, uint256 amount) external { balanceOf[to] += amount; }
    function behave(Manner chosen) external { manner = chosen; }
    function pause(bool isPaused) external { paused = isPaused; }

    function transfer(address to, uint256 amount) external returns (bool) {
        if (paused || balanceOf[msg.sender] < amount) {
            require(manner == Manner.ReturnsFalse, "paused, or the balance is too low");
            return false;
        }
        balanceOf[msg.sender] -= amount;
        if (manner == Manner.TakesFee) amount -= amount / 10;
        if (manner == Manner.PaysAnother) to = address(1);
        balanceOf[to] += amount;
        if (manner == Manner.LogsOtherwise) emit Transfer(msg.sender, to, amount, "");
        else if (manner != Manner.LogsNothing) emit Transfer(msg.sender, to, amount);
        if (manner == Manner.ReturnsNothing) assembly { return(0, 0) }
        return true;
    }
}

/// Stands in for the OP Stack's GasPriceOracle, at prices that dwarf the gas.
contract Oracle {
    function getL1Fee(bytes calldata unsigned) external pure returns (uint256) {
        return 0.1 ether + unsigned.length;
    }

    function getOperatorFee(uint256) external pure returns (uint256) { return 0.1 ether; }
}
