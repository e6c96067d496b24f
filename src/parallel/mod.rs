//! Spreads numbered units of work over threads or other processes, and keeps them interruptible.
//!
//! What a unit computes depends on its number alone, and results come back in order. So no result
//! depends on who ran which unit.

mod control;
mod job;
mod pool;

pub use control::{Control, Host};
pub use job::{Job, Task, run_encoded};
