//! Copies of a model that has learnt the levels of its columns.

use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

use super::formula::Node;
use super::lookup::{Origin, Pending, is_level_of};
use super::{ModelSpec, Slot, column_path, path};
use crate::data::Level;
use crate::error::Result;
use crate::model::{Formula, Model};
use crate::refuse;

type Visit<'a> = dyn FnMut(&str, &mut Vec<Level>, &mut Vec<Slot>) + 'a;

impl ModelSpec {
    /// Calls `visit` with the column, the levels and the probabilities of each `Categorical`.
    fn for_each_categorical(&mut self, column: &str, visit: &mut Visit) {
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

impl ModelSpec {
    /// Replaces each pending part by whatever `expand` makes of it, and fixes what was fixed while it waited. `expand`
    /// also gets the name of the part of a `Simultaneous` that it stands in, if any.
    fn expand(&mut self, expand: impl Fn(&str, &Pending) -> Option<Formula>) -> Result<()> {
        let (mut names, mut still_free) = (Vec::new(), Vec::new());
        let mut visit = |channel: &str, formula: &mut Formula| {
            let mut replacements = Vec::new();
            for (at, node) in formula.0.iter().enumerate() {
                if let Node::Pending(pending) = node
                    && let Some(mut expanded) = expand(channel, pending)
                {
                    if !pending.fixed.is_empty() {
                        names.extend(expanded.param_names().cloned());
                        expanded.fix(&pending.fixed);
                        // With nothing left free, the data may well hold only some of the levels.
                        still_free.extend(expanded.has_params().then(|| pending.clone()));
                    }
                    replacements.push((at, expanded));
                }
            }
            if !replacements.is_empty() {
                *formula = formula.replacing(&replacements);
            }
        };
        match self {
            Self::Simultaneous(parts) => parts
                .iter_mut()
                .for_each(|(name, spec)| spec.for_each_formula(&mut |formula| visit(name, formula))),
            spec => spec.for_each_formula(&mut |formula| visit("", formula)),
        }
        still_free.iter().try_for_each(|pending| pending.check_fixed(&names))
    }
}

impl Model {
    /// The parameter of this name, or those of all the levels that it stands for.
    pub fn parameters_named(&self, name: &str) -> Result<SmallVec<[usize; 1]>> {
        let name = self.pending.iter().find(|own| own.may_have(name)).map_or(name, |own| &own.param.name);
        let is_group = self.by_level.iter().any(|own| own == name);
        let levels =
            (0..self.parameters.len()).filter(|&i| is_group && is_level_of(name, &self.parameters[i].name));
        match levels.collect::<SmallVec<_>>() {
            levels if levels.is_empty() => Ok(smallvec![self.parameter(name)?]),
            levels => Ok(levels),
        }
    }

    /// Refuses a model that has still to learn some of its parameters from data.
    pub fn require_expanded(&self) -> Result<()> {
        match self.pending.first() {
            Some(pending) => {
                refuse!(Model, "{pending} needs a table with its columns, to know its parameters")
            }
            None => Ok(()),
        }
    }

    /// With these formulas, by their names and texts, written out.
    pub fn with_formulas(&self, formulas: &[(String, String, Formula)]) -> Result<Self> {
        let mut definition = self.definition.clone();
        definition.spec.expand(|_, pending| {
            let Origin::Formula(text) = &pending.origin else { return None };
            formulas.iter().find(|own| own.0 == pending.param.name && own.1 == *text).map(|own| own.2.clone())
        })?;
        Self::define(definition)
    }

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

    /// Each `Categorical()` and each `Param(by=)` takes the levels that were `seen` in its column.
    pub fn learning<'a>(&self, seen: impl Fn(&str) -> Option<&'a [Level]>) -> Result<Self> {
        let mut definition = self.definition.clone();
        definition.spec.for_each_categorical(&self.columns[0], &mut |column, levels, probs| {
            if let Some(seen) = seen(column).filter(|_| levels.is_empty()) {
                (*levels, *probs) = (seen.into(), vec![None; seen.len()]);
            }
        });
        definition.spec.expand(|channel, pending| {
            let Origin::Column(column) = &pending.origin else { return None };
            seen(&path(channel, column))
                .filter(|levels| !levels.is_empty())
                .map(|levels| pending.by_level(column, levels))
        })?;
        Self::define(definition)
    }

    /// Each fitted `Categorical` also lists the levels of `others`, at a probability of 0. Its parameters stay the same.
    pub fn widened(&self, others: &[&Self]) -> Result<Self> {
        let mut definition = self.definition.clone();
        definition.spec.for_each_categorical(&self.columns[0], &mut |column, levels, probs| {
            let mut codes: FxHashSet<u64> = levels.iter().map(|level| level.code().to_bits()).collect();
            let is_fitted = probs.contains(&None);
            for level in others.iter().filter_map(|other| other.levels_of(column)).flatten() {
                if is_fitted && codes.insert(level.code().to_bits()) {
                    levels.push(level.clone());
                    probs.push(Some(Formula::number(0.0)));
                }
            }
        });
        Self::define(definition)
    }
}
