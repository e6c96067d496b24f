//! Copies of a model whose `Categorical`s list more levels.

use rustc_hash::FxHashSet;

use super::{ModelSpec, Slot, column_path};
use crate::data::Level;
use crate::error::Result;
use crate::model::{Formula, Model};

impl ModelSpec {
    /// Calls `visit` with the column, the levels and the probabilities of each `Categorical`.
    fn for_each_categorical(
        &mut self,
        column: &str,
        visit: &mut dyn FnMut(&str, &mut Vec<Level>, &mut Vec<Slot>),
    ) {
        match self {
            Self::Categorical { levels, probs } => visit(column, levels, probs),
            Self::Mixture { components, .. } => {
                components.iter_mut().for_each(|own| own.spec.for_each_categorical(column, visit))
            }
            Self::Joint(parts) => {
                parts.iter_mut().for_each(|(names, spec)| spec.for_each_categorical(&names[0], visit))
            }
            Self::Simultaneous(parts) => {
                for (name, spec) in parts {
                    let visit: &mut dyn FnMut(&str, &mut _, &mut _) =
                        &mut |column, levels, probs| visit(&column_path(name, column), levels, probs);
                    spec.for_each_categorical("", visit);
                }
            }
            _ => {}
        }
    }
}

impl Model {
    pub fn has_levels(&self) -> bool {
        !self.levels.is_empty()
    }

    /// The levels of a categorical column; none yet if it has still to learn them.
    pub fn levels(&self, column: usize) -> Option<&[Level]> {
        self.levels.iter().find(|(own, _)| *own == column).map(|(_, levels)| &levels[..])
    }

    /// The same by name. A lone distribution's column answers to any.
    pub fn levels_of(&self, name: &str) -> Option<&[Level]> {
        let is_lone = self.modelled == 1 && (name.is_empty() || !self.is_table());
        self.levels(if is_lone { 0 } else { self.columns.iter().position(|own| own == name)? })
    }

    fn with_categoricals(
        &self,
        mut change: impl FnMut(&str, &mut Vec<Level>, &mut Vec<Slot>),
    ) -> Result<Self> {
        let mut definition = self.definition.clone();
        definition.spec.for_each_categorical(&self.columns[0], &mut change);
        Self::define(definition)
    }

    /// Each `Categorical()` takes the levels that were `seen` in its column, with free probabilities.
    pub fn learning<'a>(&self, seen: impl Fn(&str) -> Option<&'a [Level]>) -> Result<Self> {
        self.with_categoricals(|column, levels, probs| {
            if let Some(seen) = seen(column).filter(|_| levels.is_empty()) {
                (*levels, *probs) = (seen.into(), vec![None; seen.len()]);
            }
        })
    }

    /// Each fitted `Categorical` also lists the levels of `others`, at a probability of 0. Its parameters stay the same.
    pub fn widened(&self, others: &[&Self]) -> Result<Self> {
        self.with_categoricals(|column, levels, probs| {
            let mut codes: FxHashSet<u64> = levels.iter().map(|level| level.code().to_bits()).collect();
            let is_fitted = probs.contains(&None);
            for level in others.iter().filter_map(|other| other.levels_of(column)).flatten() {
                if is_fitted && codes.insert(level.code().to_bits()) {
                    levels.push(level.clone());
                    probs.push(Some(Formula::number(0.0)));
                }
            }
        })
    }
}
