//! The fault tests, with the workloads that come with them.

use jepsen_like::Entry;
use jepsen_like::workload::{Append, Counter, Lock, Register, Watch};

fn main() -> std::process::ExitCode {
    jepsen_like::main(&[
        Entry::of::<Counter>(),
        Entry::of::<Register>(),
        Entry::of::<Append>(),
        Entry::of::<Watch>(),
        Entry::of::<Lock>(),
    ])
}
