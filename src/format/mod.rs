//! Saved files. These records are the format that docs/saving.md describes, and nothing else decides a
//! saved key. A field that came after format 1 has a default, so they read every version.

mod classifier;
mod diagnostics;
mod fit;
mod model;
mod regression;
mod uncertainty;

use serde::{Deserialize, Serialize};

pub use self::classifier::{Classifier, HeldOut, Kind};
pub use self::fit::{Bounds, FittedRows, FunctionFit, ModelFit};
pub use self::model::Model;
pub use self::regression::Regression;
use crate::error::{Error, Result};
use crate::refuse;

const FORMAT: &str = "verosim";
const VERSION: u64 = 2;

/// What every version of the format begins with.
#[derive(Deserialize)]
struct Header {
    format: String,
    version: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    format: String,
    version: u64,
    written_by: String,
    object: Object,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "a file holds only one")]
pub enum Object {
    Model(Model),
    Fit(ModelFit),
    FunctionFit(FunctionFit),
    Regression(Box<Regression>),
    Classifier(Box<Classifier>),
}

pub fn write(object: Object) -> Result<Vec<u8>> {
    let written_by = format!("{FORMAT} {}", env!("CARGO_PKG_VERSION"));
    let file = File { format: FORMAT.into(), version: VERSION, written_by, object };
    serde_json::to_vec_pretty(&file).map_err(|error| Error::Argument(error.to_string()))
}

pub fn read(bytes: &[u8]) -> Result<Object> {
    // A cut inside a number counts as bad syntax, and not as an early end.
    let is_unclosed = bytes.starts_with(b"{") && !bytes.trim_ascii_end().ends_with(b"}");
    match serde_json::from_slice::<Header>(bytes) {
        Ok(Header { format, version: 1..=VERSION }) if format == FORMAT => {
            match serde_json::from_slice::<File>(bytes) {
                Ok(file) => Ok(file.object),
                Err(error) => refuse!(Argument, "it is damaged: {error}"),
            }
        }
        Ok(Header { format, version }) if format == FORMAT && version > VERSION => refuse!(
            Argument,
            "it has format {version}, and this release reads up to format {VERSION}; upgrade verosim"
        ),
        Err(error) if error.is_eof() || is_unclosed => refuse!(Argument, "it is empty or cut off"),
        Err(error) if error.is_syntax() => {
            refuse!(Argument, "it is not JSON, which verosim.save writes: {error}")
        }
        _ => refuse!(Argument, "it was not written by verosim.save"),
    }
}

/// Written in hexadecimal, since many readers of JSON round a 64-bit integer.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
struct Digest(u64);

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        format!("{:016x}", digest.0)
    }
}

impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        u64::from_str_radix(&text, 16).map(Self).map_err(|_| "a digest is not 16 hexadecimal digits")
    }
}
