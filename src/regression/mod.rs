//! Linear, generalised linear and multilevel regression.
