//! The simulator on Regnal itself, on machines with known faults, and from the command line.

mod command;
mod machines;
mod seeds;
