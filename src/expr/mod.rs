//! The engine: expression graph -> derivatives -> tape -> blocks of rows.
//!
//! A value is *varying* (one number a row of a table) or *uniform* (one number for all rows). Sums
//! turn the first kind into the second. Uniform values are held as eight lanes too, which lets a
//! machine run either one data set eight rows at a time or eight data sets side by side.

mod algebra;
mod call;
mod derivative;
pub mod functions;
mod graph;
mod kernels;
mod machine;
mod primitive;
mod rows;
mod schedule;
mod tape;

pub use call::Call;
pub use derivative::Differentiator;
pub use graph::{Expr, Graph, Operand, Tier};
pub use machine::{Block, Machine};
pub use primitive::{Derivatives, Function, Primitive};
pub use rows::{BLOCK, Rows};
pub use tape::Tape;
