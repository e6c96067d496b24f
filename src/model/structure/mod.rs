//! What a model's formulas tell of its likelihood, before any fit.

pub(crate) mod anchors;
mod channels;
pub(crate) mod features;
pub(crate) mod kinks;
mod linear;
pub(crate) mod margins;
pub(crate) mod maxima;
mod nonsmooth;
pub(crate) mod parts;
pub(crate) mod predictors;
