//! The registry of families.

use super::*;

static ALL: &[&dyn Family] = &[&laplace::Laplace, &normal::Normal, &uniform::Uniform];

pub fn find(name: &str) -> Option<&'static dyn Family> {
    ALL.iter().copied().find(|family| family.name() == name)
}
