//! Random numbers, eight at a time.

mod stream;

pub use stream::{Generator, Seed, Stream};
