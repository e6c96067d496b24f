//! Numerics that know nothing of models.

pub mod cholesky;
pub mod dense;
pub mod elementary;
pub mod fourier;
pub mod linalg;
pub mod moments;
pub mod powers;
pub mod product;
pub mod simd;
pub mod special;
pub mod whitening;
