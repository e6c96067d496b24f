//! Checks each kind of law where it stands, and makes a part of it.

use std::sync::Arc;

use smallvec::smallvec;

use super::{MAX_PARTS, Resolver};
use crate::error::{Result, show};
use crate::family::{self, Domain};
use crate::math::linalg::Matrix;
use crate::model::density::Density;
use crate::model::resolved::Shape;
use crate::model::spec::display::title;
use crate::model::spec::{Slot, gaussian_names, part_prefix, path, tighter, weight_name};
use crate::model::{
    Arg, Asinh, Component, Formula, Gaussian, Leaf, Mixture, ModelSpec, Param, Part, Shrink, Transform,
    Weight,
};
use crate::real::Real;
use crate::refuse;

/// The most means, sigmas and correlations in one model: those of two normals of the greatest width.
const MAX_MOMENTS: usize = Gaussian::MAX_COLUMNS * (Gaussian::MAX_COLUMNS + 3);

const ONE_COLUMN: &str =
    "only a distribution of one column can be truncated, not a Model or a MultivariateNormal";
pub(super) const NO_ORDER: &str = "a Categorical's levels have no order, so it cannot be truncated";
const KNOWN_LIMITS: &str = "the limits of truncate cannot be fitted; they must be numbers or columns";

/// Where a law stands.
#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    pub prefix: &'a str,
    pub columns: &'a [usize],
    pub truncation: [&'a Option<Formula>; 2],
    pub in_mixture: bool,
}

impl Resolver {
    pub(super) fn part(&mut self, spec: &ModelSpec, site: Site) -> Result<Part> {
        self.parts += 1;
        if let ModelSpec::Simultaneous(_) = spec {
            refuse!(
                Model,
                "a Simultaneous has several sets of rows, so it cannot stand inside another model"
            );
        }
        if self.parts > 2 * MAX_PARTS {
            refuse!(Model, "the model has too many columns and components; the limit is {}", 2 * MAX_PARTS);
        }
        if let Some(width) = spec.width().filter(|&width| width != site.columns.len()) {
            refuse!(
                Model,
                "a distribution of {width} column(s) stands where one of {} is needed",
                site.columns.len()
            );
        }
        let part = match spec {
            ModelSpec::Family { name, args } => self.family(name, args, site)?,
            ModelSpec::Categorical { levels, probs } => self.categorical(levels, probs, site)?,
            ModelSpec::Density { logpdf, support } => {
                let [low, high] = support.map(|end| end.0);
                if !(low < high) {
                    refuse!(
                        Model,
                        "Density's support is ({}, {}); its low end must be less than its high end",
                        show(low),
                        show(high)
                    );
                }
                let ends = [low, high].map(|end| Arg(smallvec![self.constant(end)]));
                let (density, inputs) = Density::new(
                    self.formula(logpdf, true)?,
                    [low.is_finite(), high.is_finite()],
                    logpdf.may_vanish(),
                )?;
                self.leaf(Shape::Density(Arc::new(density)), ends.into_iter().chain(inputs).collect(), site)?
            }
            ModelSpec::Truncated { spec, low, high } => {
                let (low, high) = (
                    tighter(low.clone(), site.truncation[0], "maximum")?,
                    tighter(high.clone(), site.truncation[1], "minimum")?,
                );
                self.part(spec, Site { truncation: [&low, &high], ..site })?
            }
            ModelSpec::Selected { spec, low, high } => {
                let low = tighter(low.clone(), site.truncation[0], "maximum")?;
                self.selected(spec, [low, tighter(high.clone(), site.truncation[1], "minimum")?], site)?
            }
            ModelSpec::Mixture { components, extended } => self.mixture(components, *extended, site)?,
            _ if site.truncation != [&None, &None] => {
                refuse!(Model, "{ONE_COLUMN}")
            }
            ModelSpec::MultivariateNormal { mu, sigma, corr, shrink, transforms } => {
                self.gaussian([mu, sigma, corr], *shrink, transforms, site)?
            }
            ModelSpec::Joint(parts) => self.joint(parts, site)?,
            ModelSpec::Simultaneous(_) => unreachable!("it was refused above"),
        };
        site.columns.iter().for_each(|&column| self.passed[column] = true);
        Ok(part)
    }

    fn family(&mut self, name: &str, slots: &[Slot], site: Site) -> Result<Part> {
        let Some(family) = family::find(name).filter(|family| family.arguments().len() == slots.len()) else {
            refuse!(Model, "there is no family {name} of {} arguments", slots.len());
        };
        if let (Some(plain), [own @ .., Some(by)]) = (family.unshifted(), slots)
            && !plain.locations().is_empty()
        {
            let mut own = own.to_vec();
            for &k in plain.locations() {
                let left_out = || Formula::param(Param::named(path(site.prefix, plain.arguments()[k].name)));
                own[k] = Some(own[k].take().map_or_else(left_out, Ok)?.plus(by)?);
            }
            return self.family(plain.name(), &own, site);
        }
        let args = family.arguments().iter().zip(slots).map(|(argument, slot)| {
            let what = || format!("{}'s {}", title(name), argument.name);
            self.argument(slot, || path(site.prefix, argument.name), argument.domain, what)
        });
        let args = args.collect::<Result<_>>()?;
        if let [Some(Some(low)), Some(Some(high))] = family.jumps().map(|end| Some(&slots[end?]))
            && let Some((low, high)) = low.as_number().zip(high.as_number())
            && !Domain::Positive.admits(high - low)
        {
            refuse!(
                Model,
                "{name}'s low is {} and its high is {}; low must be less, by a finite amount",
                show(low),
                show(high)
            );
        }
        self.leaf(Shape::Family(family), args, site)
    }

    fn leaf(&mut self, family: Shape, args: Vec<Arg>, site: Site) -> Result<Part> {
        if site.truncation.into_iter().flatten().any(Formula::has_params) {
            refuse!(Model, "{KNOWN_LIMITS}");
        }
        let number =
            |k: usize, open: f64| site.truncation[k].as_ref().and_then(Formula::as_number).unwrap_or(open);
        let (low, high) = (number(0, f64::MIN), number(1, f64::MAX));
        if !(if family.is_discrete() { low.ceil() <= high } else { low < high }) {
            refuse!(
                Model,
                "the window of truncate runs from {} to {}, and holds no values",
                show(low),
                show(high)
            );
        }
        let is_arc = |period: f64| match site.truncation.map(|limit| limit.as_ref().map(Formula::as_number)) {
            [Some(Some(low)), Some(Some(high))] => high - low <= period * (1.0 + 1e-9),
            [low, high] => low.is_some() == high.is_some(),
        };
        if !family.period().is_none_or(is_arc) {
            refuse!(
                Model,
                "an angle can be truncated only to an arc: give both limits, in radians and at most 2 pi apart"
            );
        }
        let mut truncation = [None, None];
        for (arg, limit) in truncation.iter_mut().zip(site.truncation) {
            *arg = limit.as_ref().map(|limit| self.formula(limit, false)).transpose()?;
        }
        Ok(Part::Leaf(Leaf { column: site.columns[0], family, args, truncation }))
    }

    /// A mixture whose rows are selected by `limits`.
    fn selected(&mut self, spec: &ModelSpec, limits: [Option<Formula>; 2], site: Site) -> Result<Part> {
        if limits.iter().flatten().any(Formula::has_params) {
            refuse!(Model, "{KNOWN_LIMITS}");
        }
        let (mut part, mut is_table) = (self.part(spec, Site { truncation: [&None, &None], ..site })?, false);
        part.walk(&mut |part| is_table |= matches!(part, Part::Joint(_) | Part::Gaussian(_)));
        let (Part::Mixture(mixture @ Mixture { extended: false, .. }), false) = (&mut part, is_table) else {
            refuse!(Model, "{ONE_COLUMN}")
        };
        if self.levels.iter().any(|(column, _)| *column == site.columns[0]) {
            refuse!(Model, "{NO_ORDER}");
        }
        if !mixture.dips.is_empty() {
            refuse!(Model, "a Mixture with a negative weight cannot have limits that differ by row");
        }
        self.passed[site.columns[0]] = false;
        for (arg, limit) in mixture.truncation.iter_mut().zip(&limits) {
            *arg = limit.as_ref().map(|limit| self.formula(limit, false)).transpose()?;
        }
        Ok(part)
    }

    fn joint(&mut self, parts: &[(Vec<String>, ModelSpec)], site: Site) -> Result<Part> {
        let mut resolved = Vec::new();
        for (names, spec) in parts {
            let mut columns = Vec::new();
            for name in names {
                match site.columns.iter().find(|&&column| self.own_name(column) == name) {
                    Some(column) if !self.passed[*column] && !columns.contains(column) => {
                        columns.push(*column)
                    }
                    Some(_) => refuse!(Model, "column '{name}' is modelled twice"),
                    None => refuse!(
                        Model,
                        "a mixture's components must model the same columns, and only some model '{name}'"
                    ),
                }
            }
            if columns.is_empty() || spec.column_names().is_some() {
                refuse!(
                    Model,
                    "a Model's entries must each name a column and give it a distribution, not another Model"
                );
            }
            resolved.push(self.part(
                spec,
                Site { prefix: &part_prefix(site.prefix, names, spec), columns: &columns, ..site },
            )?);
        }
        Ok(Part::Joint(resolved))
    }

    fn gaussian(
        &mut self,
        slots: [&Vec<Slot>; 3],
        shrink: Option<Shrink>,
        transforms: &[Option<Asinh>],
        site: Site,
    ) -> Result<Part> {
        let (size, most) = (site.columns.len(), Gaussian::MAX_COLUMNS);
        if size > most {
            refuse!(Model, "a MultivariateNormal has {size} columns; the limit is {most}");
        }
        self.moments += size * (size + 3) / 2;
        if self.moments > MAX_MOMENTS {
            refuse!(
                Model,
                "the model's MultivariateNormals have too many means, sigmas and correlations; the limit is {MAX_MOMENTS} in all"
            );
        }
        if slots[2].iter().flatten().any(Formula::has_columns) {
            refuse!(Model, "MultivariateNormal's correlations cannot depend on a column");
        }
        shrink.map_or(Ok(()), Shrink::check)?;
        transforms.iter().flatten().try_for_each(|own| own.check())?;
        if ![0, size].contains(&transforms.len()) {
            refuse!(Model, "MultivariateNormal's transforms do not match its {size} columns");
        }
        let columns: Vec<String> = site.columns.iter().map(|&column| self.own_name(column).into()).collect();
        let mut args = [Vec::new(), Vec::new(), Vec::new()];
        for (k, names) in gaussian_names(site.prefix, &columns).into_iter().enumerate() {
            if !slots[k].is_empty() && slots[k].len() != names.len() {
                refuse!(
                    Model,
                    "MultivariateNormal's mean and cov do not match its {} columns",
                    columns.len()
                );
            }
            for (i, name) in names.into_iter().enumerate() {
                let (slot, what) =
                    (slots[k].get(i).unwrap_or(&None), || format!("MultivariateNormal's {name}"));
                args[k].push(match k {
                    2 => self.slot(slot, || name.clone(), Transform::Linear, [-1.0, 1.0])?,
                    _ => self.argument(slot, || name.clone(), [Domain::Real, Domain::Positive][k], what)?,
                });
            }
        }
        let corr: Option<Vec<f64>> = slots[2].iter().map(|slot| slot.as_ref()?.as_number()).collect();
        if corr.is_some_and(|corr| !corr.is_empty() && Matrix::of_correlations(&corr).cholesky().is_none()) {
            refuse!(Model, "MultivariateNormal's cov is not positive definite");
        }
        let [mu, sigma, corr] = args;
        let shrink =
            shrink.filter(|&shrink| shrink != Shrink::By(Real(0.0)) && !corr.iter().all(Arg::is_constant));
        Ok(Part::Gaussian(Gaussian {
            columns: site.columns.to_vec(),
            mu,
            sigma,
            corr,
            shrink,
            transforms: transforms.to_vec(),
        }))
    }

    fn mixture(&mut self, components: &[Component], extended: bool, site: Site) -> Result<Part> {
        if components.len() < if extended { 1 } else { 2 } {
            refuse!(Model, "a Mixture needs at least two components, or one if it is extended");
        }
        if extended && (site.in_mixture || std::mem::replace(&mut self.extended, true)) {
            refuse!(
                Model,
                "an extended Mixture sets the number of rows, so a model may have only one, and not inside another mixture"
            );
        }
        let left_out = components.iter().filter(|component| component.weight.is_none()).count();
        let (mut parts, mut weights, mut total) = (Vec::new(), Vec::new(), 0.0);
        for Component { name, spec, weight } in components {
            site.columns.iter().for_each(|&column| self.passed[column] = false);
            if spec.column_names().is_some() != components[0].spec.column_names().is_some() {
                refuse!(Model, "a Mixture's components must be all Models or all distributions");
            }
            let passed = self.passed.clone();
            parts.push(self.part(spec, Site { prefix: &path(site.prefix, name), in_mixture: true, ..site })?);
            self.passed = passed;
            let own = weight_name(site.prefix, name, extended);
            let (domain, top) =
                if extended { (Domain::NonNegative, f64::INFINITY) } else { (Domain::Probability, 1.0) };
            if let Some(value) = weight.as_ref().and_then(Formula::as_number) {
                total += value;
                if !domain.admits(value) {
                    refuse!(Model, "'{own}' is {}; it must be {}", show(value), domain.rule());
                }
            }
            if extended && weight.as_ref().is_some_and(Formula::has_columns) {
                refuse!(Model, "'{own}' depends on a column; a yield belongs to the whole data set");
            }
            weights.push(match weight {
                None if !extended && left_out == 1 => Weight::Rest,
                None if !extended => {
                    Weight::Share(self.slot(weight, || own, Transform::Share, [0.0, 1.0])?.params().sum())
                }
                _ => {
                    let arg = self.slot(weight, || own, Transform::Linear, [f64::NEG_INFINITY, top])?;
                    self.amounts.extend(arg.as_param());
                    Weight::Given(arg)
                }
            });
        }
        let all_numbers = components.iter().all(|c| c.weight.as_ref().and_then(Formula::as_number).is_some());
        let is_dip = |&k: &usize| components[k].weight.as_ref().is_some_and(Formula::is_fixed_dip);
        let dips: Vec<usize> = (0..components.len()).filter(is_dip).collect();
        if !extended && dips.is_empty() && (total > 1.0 + 1e-9 || all_numbers && total < 1.0 - 1e-9) {
            refuse!(Model, "a Mixture's weights add up to {}; they must add up to 1", show(total));
        }
        let mixture = Part::Mixture(Mixture { parts, weights, extended, truncation: [None, None], dips });
        let leaves = mixture.leaves();
        let is_discrete =
            |column| leaves.iter().filter(|leaf| leaf.column == column && leaf.family.is_discrete()).count();
        let mut gaussian = false;
        mixture.walk(&mut |part| gaussian |= matches!(part, Part::Gaussian(_)));
        let all = |column| {
            leaves.iter().filter(|leaf| leaf.column == column).count()
                + usize::from(gaussian && site.columns.len() == 1)
        };
        if site.columns.iter().any(|&column| is_discrete(column) > 0 && is_discrete(column) < all(column)) {
            refuse!(
                Model,
                "a Mixture cannot join discrete and continuous components: masses and densities do not add"
            );
        }
        let has_levels = |leaf: &&Leaf| leaf.categorical().is_some();
        let is_mixed = |own: &&Leaf| leaves.iter().any(|leaf| leaf.column == own.column && !has_levels(leaf));
        if leaves.iter().any(|leaf| has_levels(leaf) && is_mixed(leaf)) {
            refuse!(Model, "a Mixture cannot join a Categorical and a distribution of numbers in one column");
        }
        Ok(mixture)
    }
}
