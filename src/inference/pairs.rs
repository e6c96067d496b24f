//! Pairs of fits to test: two of models, and two of which at least one shows no model.

use super::nesting::{Place, nesting};
use super::sandwich::sandwich_laws;
use super::{FittedModel, Nesting, NullDistribution, Outline, Pair, Profiler, Sampling};
use crate::error::Result;
use crate::parallel::Control;
use crate::random::Seed;
use crate::refuse;
use crate::simulate::{FitSpec, Simulation, ToySpec, Toys};

/// Log-likelihoods that differ by less are the same.
const SAME: f64 = 1e-6;
const NO_SCORES: &str = "a test with sandwich errors needs the scores of independent rows, which a function or a multilevel model does not give";

impl Nesting {
    /// That of a null in an alternative's fixed part, in the whole: with every standard deviation between
    /// groups at 0, a multilevel model is its fixed part.
    fn beside_groups(self, alt: &Outline) -> Self {
        let mut on_bound = match &self {
            Self::Regular => vec![],
            Self::Boundary(name) => vec![name.clone()],
            _ => return self,
        };
        on_bound.extend_from_slice(&alt.group_sds);
        match &on_bound[..] {
            [] => self,
            [name] => Self::Boundary(name.clone()),
            _ => Self::Irregular(format!("{} are on a bound under the null", on_bound.join(" and "))),
        }
    }
}

/// Two fits of models. A regression stands here as the model of its fixed part.
pub struct Models<'a> {
    outlines: [&'a Outline; 2],
    fits: [FittedModel<'a>; 2],
    /// The start that the null was given, from which its toys begin too.
    start: &'a [(String, f64)],
    /// Right-censoring limits for the toys of each modelled column, in place of the data's.
    censor: &'a [Vec<f64>],
    place: Place,
}

impl<'a> Models<'a> {
    pub fn new(
        outlines: [&'a Outline; 2],
        fits: [FittedModel<'a>; 2],
        start: &'a [(String, f64)],
        censor: &'a [Vec<f64>],
    ) -> Self {
        Self { outlines, fits, start, censor, place: Place::new() }
    }

    fn has_groups(&self) -> bool {
        self.outlines.iter().any(|own| !own.group_sds.is_empty())
    }

    fn design(&self, control: &Control) -> Result<ToySpec> {
        let observed = self.fits.map(|fit| fit.given.observations());
        let fits = [0, 1].map(|k| (self.fits[k].model, &observed[k]));
        ToySpec::like(&fits, &self.fits[0].estimates.values, self.censor.into(), control)
    }
}

impl Pair for Models<'_> {
    fn outlines(&self) -> [&Outline; 2] {
        self.outlines
    }

    fn nesting(&mut self, control: &Control) -> Result<Nesting> {
        if !self.outlines[0].group_sds.is_empty() {
            return Ok(Nesting::Separate);
        }
        Ok(nesting(self.fits[0], self.fits[1], &mut self.place, control)?.beside_groups(self.outlines[1]))
    }

    fn f_law(&self, _: &Control) -> Result<Option<(NullDistribution, Option<String>)>> {
        let [null, alt] = self.fits.map(|fit| fit.pivot().filter(|pivot| !pivot.is_rate));
        Ok(null.zip(alt).map(|(null, alt)| (alt.f_law(null.residual_df - alt.residual_df), None)))
    }

    fn sampling(&self) -> Sampling {
        if self.has_groups() { Sampling::LARGE } else { self.fits[1].sampling(&[]) }
    }

    fn simulations(&self, control: &Control) -> Result<[Simulation<'_>; 2]> {
        self.fits.iter().try_for_each(FittedModel::check_calibration)?;
        let ([null, alt], design) = (self.fits, self.design(control)?);
        Ok([
            null.simulation_of(design.clone(), &null.estimates.values)?,
            alt.simulation_of(design, &self.place)?,
        ])
    }

    fn ratios(&self, count: usize, seed: Seed, control: &Control) -> Result<Vec<f64>> {
        if self.has_groups() {
            refuse!(Model, "toys of a multilevel model need both fits to be from regress");
        }
        let ([null, alt], mut ratios) = (self.fits, Vec::new());
        // Where the alternative found its peaks in the data, or was told to look, says nothing of the toys.
        let hints = if alt.model.root.mixtures().is_empty() { &alt.estimates.values[..] } else { &[] };
        let null = FitSpec::for_toys(null.model.clone(), &null.estimates.values, self.start, false)?;
        let alt = FitSpec::for_toys(alt.model.clone(), hints, &[], false)?;
        let job = Toys::ratios(self.design(control)?, null, alt, count, seed, control)?;
        control.run_each(&job, |unit| ratios.extend(unit.figures))?;
        Ok(ratios)
    }

    fn sandwich_laws(&self, on_bound: Option<&str>, control: &Control) -> Result<Vec<[f64; 2]>> {
        if self.has_groups() {
            refuse!(Model, "{NO_SCORES}");
        }
        let on_bound = on_bound.map(|name| self.fits[1].model.parameter(name)).transpose()?;
        sandwich_laws(self.fits[0], self.fits[1], on_bound, control)
    }
}

/// Two fits of which one is of a function, or was saved without its rows.
pub struct Opaque<'a, 'p> {
    pub outlines: [&'a Outline; 2],
    /// The alternative's, if it is a function.
    pub profiler: Option<&'a mut Profiler<'p>>,
    pub has_function: bool,
}

impl Pair for Opaque<'_, '_> {
    fn outlines(&self) -> [&Outline; 2] {
        self.outlines
    }

    /// A function is taken on trust to hold a smaller model that fits no better, or to lie in a larger one.
    fn nesting(&mut self, _: &Control) -> Result<Nesting> {
        let [null, alt] = self.outlines;
        if !self.has_function {
            refuse!(
                Data,
                "choosing the law of the ratio (pass df= to use chi-squared) needs the data, and a fit is saved without them; fit the model again"
            );
        }
        if alt.dof <= null.dof || alt.loglik < null.loglik - SAME {
            return Ok(Nesting::Separate);
        }
        if let Some(name) = null.at_bound.first() {
            return Ok(Nesting::Irregular(format!("the null's '{name}' is on a bound")));
        }
        let Some(profiler) = &mut self.profiler else { return Ok(Nesting::Regular.beside_groups(alt)) };
        // The null's own values are hidden, so see whether a bound reproduces it.
        let parameters = profiler.parameters;
        for (i, own) in parameters.iter().enumerate().filter(|(_, own)| !null.names.contains(&own.name)) {
            for end in [own.lower, own.upper].into_iter().filter(|end| end.is_finite()) {
                let gain = alt.loglik - 0.5 * profiler.curve(i, &[end])?[0] - null.loglik;
                match alt.dof - null.dof {
                    1 if gain.abs() < SAME => return Ok(Nesting::Boundary(own.name.clone())),
                    2.. if gain > -SAME => {
                        return Ok(Nesting::Irregular(format!(
                            "'{}' may be on its bound under the null",
                            own.name
                        )));
                    }
                    _ => {}
                }
            }
        }
        Ok(Nesting::Regular)
    }

    fn ratios(&self, _: usize, _: Seed, _: &Control) -> Result<Vec<f64>> {
        refuse!(
            Model,
            "lr_test by toys needs a model to draw from, and this fit has none; write one and use vs.fit"
        )
    }

    /// A saved fit knows how far the sandwich widens each parameter alone.
    fn sandwich_laws(&self, _: Option<&str>, _: &Control) -> Result<Vec<[f64; 2]>> {
        let [null, alt] = self.outlines;
        let tested = alt.names.iter().zip(&alt.inflation).filter(|(name, _)| !null.names.contains(name));
        match tested.collect::<Vec<_>>()[..] {
            _ if self.has_function || !alt.group_sds.is_empty() => refuse!(Model, "{NO_SCORES}"),
            [(_, &inflation)] if alt.dof == null.dof + 1 => Ok(vec![[inflation, 1.0]]),
            _ => refuse!(
                Model,
                "this test of sandwich fits needs the data, and a fit is saved without them; fit the models again"
            ),
        }
    }
}
