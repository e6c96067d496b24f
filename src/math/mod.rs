//! Numerics that know nothing of models.

pub mod elementary;
pub mod simd;
pub mod special;
