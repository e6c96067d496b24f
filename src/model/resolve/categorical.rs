//! Checks a `Categorical`, and ties its probabilities together.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use smallvec::smallvec;

use super::Resolver;
use super::parts::{NO_ORDER, Site};
use crate::data::Level;
use crate::error::{Result, show};
use crate::family::{Categorical, Domain};
use crate::model::resolved::Shape;
use crate::model::spec::{Slot, level_name};
use crate::model::{Arg, Formula, Leaf, Part, Transform, Weight};
use crate::refuse;

/// How far from 1 given probabilities may add up.
const ROUNDING: f64 = 1e-9;

fn check_levels(levels: &[Level], probs: &[Slot], label: &str) -> Result<()> {
    if levels.len() > Categorical::MAX_LEVELS {
        let (count, most) = (levels.len(), Categorical::MAX_LEVELS);
        refuse!(
            Model,
            "{label} has {count} levels; the limit is {most}. Is it a measurement or an identifier?"
        );
    }
    if levels.len() != probs.len() {
        refuse!(Model, "{label} has {} levels and {} probabilities", levels.len(), probs.len());
    }
    let (mut names, mut codes) = (FxHashSet::default(), FxHashSet::default());
    match levels
        .iter()
        .find(|level| !(names.insert(level.to_string()) && codes.insert(level.code().to_bits())))
    {
        Some(level) => refuse!(Model, "{label} has the level '{level}' twice"),
        None => Ok(()),
    }
}

/// What the given probabilities leave for the one that is left out, unless that is all there is.
fn remainder(probs: &[Slot], label: &str) -> Result<Slot> {
    let (given, left_out) = (probs.iter().flatten(), probs.iter().filter(|p| p.is_none()).count());
    let total: f64 = given.clone().filter_map(Formula::as_number).sum();
    let are_numbers = given.clone().all(|p| p.as_number().is_some());
    if total > 1.0 + ROUNDING || are_numbers && left_out == 0 && total < 1.0 - ROUNDING {
        refuse!(Model, "the probabilities of {label} add up to {}; they must add up to 1", show(total));
    }
    if left_out > 1 && given.clone().any(Formula::has_columns) {
        refuse!(Model, "the probabilities of {label} depend on a column, so only one may be left out");
    }
    if left_out != 1 || are_numbers && total == 0.0 {
        return Ok(None);
    }
    if are_numbers {
        return Ok(Some(Formula::number((1.0 - total).max(0.0))));
    }
    given.cloned().try_fold(Formula::number(1.0), |rest, p| Formula::apply("subtract", [rest, p])).map(Some)
}

impl Resolver {
    pub(super) fn categorical(&mut self, levels: &[Level], probs: &[Slot], site: Site) -> Result<Part> {
        let column = site.columns[0];
        let label = match &*self.columns[column] {
            "" => "the Categorical".into(),
            name => format!("the Categorical of column '{name}'"),
        };
        if site.truncation != [&None, &None] {
            refuse!(Model, "{NO_ORDER}");
        }
        check_levels(levels, probs, &label)?;
        self.list_levels(column, levels);
        let (mut args, mut weights) = (Vec::new(), Vec::new());
        let rest = if levels.is_empty() { None } else { remainder(probs, &label)? };
        for (level, p) in levels.iter().zip(probs) {
            let (name, p) = (|| level_name(site.prefix, level), if p.is_some() { p } else { &rest });
            let arg = match p {
                Some(_) => self.argument(p, name, Domain::Probability, || format!("'{}'", name()))?,
                None => self.slot(p, name, Transform::Share, [0.0, 1.0])?,
            };
            weights.push(
                arg.as_param()
                    .filter(|_| p.is_none())
                    .map_or_else(|| Weight::Given(arg.clone()), Weight::Share),
            );
            args.push(arg);
        }
        let mut codes: Vec<f64> = levels.iter().map(Level::code).collect();
        // Until it learns its levels, it has one that no row can hold.
        if levels.is_empty() {
            codes.push(0.5);
            args.push(Arg(smallvec![self.constant(1.0)]));
        }
        let family = Shape::Categorical(Arc::new(Categorical::new(codes)), weights);
        Ok(Part::Leaf(Leaf { column, family, args, truncation: [None, None] }))
    }

    /// Adds to a column's levels those that it lacks.
    pub(super) fn list_levels(&mut self, column: usize, levels: &[Level]) {
        let Some((_, known)) = self.levels.iter_mut().find(|(own, _)| *own == column) else {
            return self.levels.push((column, levels.into()));
        };
        let codes: FxHashSet<u64> = known.iter().map(|level| level.code().to_bits()).collect();
        known.extend(levels.iter().filter(|level| !codes.contains(&level.code().to_bits())).cloned());
    }
}
