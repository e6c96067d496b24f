//! The levels of a categorical column, and the numbers that stand for them in a table.

use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};

use crate::error::show;
use crate::real::Real;

/// Below this size, a float holds every whole number.
const EXACT: u64 = 1 << 53;
/// Hashed codes lie from here to twice as far, where arithmetic on whole numbers is still exact.
const HASHED: u64 = 1 << 50;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Level {
    Flag(bool),
    Whole(i64),
    /// Finite, and not whole.
    Number(Real),
    Text(String),
}

/// FNV-1a. Saved fits hold digests of codes, so it must never change.
fn hashed(bytes: &[u8]) -> f64 {
    let step = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    let hash = bytes.iter().fold(0xcbf2_9ce4_8422_2325, step);
    (HASHED + (hash ^ (hash >> 50)) % HASHED) as f64
}

impl Level {
    /// A column of whole numbers turns to floats when it has a gap, and must keep its levels.
    pub fn number(x: f64) -> Self {
        match x {
            _ if !x.is_finite() => Self::Text(show(x)),
            _ if x.fract() == 0.0 && x.abs() < i64::MAX as f64 => Self::Whole(x as i64),
            _ => Self::Number(Real(x)),
        }
    }

    /// The whole number or boolean that it is.
    pub fn value(&self) -> Option<f64> {
        match *self {
            Self::Flag(flag) => Some(flag.into()),
            Self::Whole(whole) if whole.unsigned_abs() < EXACT => Some(whole as f64),
            _ => None,
        }
    }

    /// The whole number that stands for it. That depends on the level alone, so models that list other
    /// levels, or the same in another order, still read the same rows.
    pub fn code(&self) -> f64 {
        self.value().unwrap_or_else(|| hashed(self.to_string().as_bytes()))
    }
}

impl Display for Level {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Flag(flag) => f.write_str(if *flag { "True" } else { "False" }),
            Self::Whole(whole) => whole.fmt(f),
            Self::Number(x) => f.write_str(&show(x.0)),
            Self::Text(text) => f.write_str(text),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_is_its_own_code() {
        for level in [Level::Text("a".into()), Level::number(0.5), Level::Whole(i64::MAX), Level::Flag(true)]
        {
            assert_eq!(Level::number(level.code()).code(), level.code());
        }
    }

    #[test]
    fn like_texts_have_codes_of_their_own() {
        let mut codes: Vec<u64> =
            (0..200_000).map(|i| Level::Text(format!("lot {i}")).code() as u64).collect();
        codes.sort_unstable();
        codes.dedup();
        assert_eq!(codes.len(), 200_000);
    }
}
