//! Data sets that are drawn, fitted and dropped.

pub(crate) mod censoring;
mod channels;
pub(crate) mod counted;
pub(crate) mod draw;
pub(crate) mod hints;
pub(crate) mod likelihood;
pub(crate) mod spec;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::draw::{Drawer, Toy};
use self::spec::Origin;
use super::fitter::Fitter;
use super::goodness::panel::Panel;
use super::goodness::scores::Scoring;
use super::many::unit_size;
use super::sets::Sets;
use super::{FitSpec, Limits, Results, ToySpec};
use crate::error::Result;
use crate::fit::Estimates;
use crate::fit::embedding::true_values;
use crate::model::{Model, Part};
use crate::parallel::{Control, Job};
use crate::random::Seed;

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) enum Report {
    /// The [`Results`] of the one recipe.
    Fits,
    /// Twice the gain in log-likelihood from the first recipe to the second.
    Ratio,
    /// The statistics of goodness of fit, with a scoring for each part.
    Goodness(Vec<Scoring>),
}

#[derive(Serialize, Deserialize)]
pub struct Toys {
    pub(super) design: ToySpec,
    pub(super) fit_specs: Vec<FitSpec>,
    /// For each recipe, where its columns come from.
    origins: Vec<Vec<Origin>>,
    report: Report,
    count: usize,
    seed: Seed,
    nanos: f64,
}

pub struct Workshop {
    drawer: Drawer,
    fitters: Vec<Fitter>,
    fits: [Results; 2],
    panel: Option<Panel>,
}

impl ToySpec {
    /// `toys` as the data of a model whose columns have these `origins`.
    fn sets<'a>(&'a self, toys: &'a [Toy], model: &'a Model, origins: &[Origin]) -> Sets<'a> {
        let toy = |lane: usize| &toys[lane.min(toys.len() - 1)];
        let mut sets = Sets::new(model, toys.len());
        for &origin in origins {
            sets.columns.push(std::array::from_fn(|lane| self.column(toy(lane), origin)));
        }
        sets.factors[0] = self.has_counts().then(|| std::array::from_fn(|lane| &toy(lane).counts[..]));
        sets.moves = std::array::from_fn(|lane| &toy(lane).moves[..model.readings()]);
        sets
    }
}

impl Toys {
    pub(super) fn new(
        design: ToySpec,
        fit_specs: Vec<FitSpec>,
        report: Report,
        count: usize,
        seed: Seed,
        control: &Control,
    ) -> Result<Self> {
        // What is wrong with the first toy is wrong with all.
        let mut drawer = design.drawer();
        design.draw(&mut drawer, seed, 0, control)?;
        let toy = &drawer.toys[0];
        for fit_spec in &fit_specs {
            design.observe(toy, &fit_spec.model)?.check_shape(&fit_spec.model)?;
        }
        let origins =
            fit_specs.iter().map(|fit_spec| design.origins(&fit_spec.model)).collect::<Result<_>>()?;
        let mut this = Self { design, fit_specs, origins, report, count, seed, nanos: 0.0 };
        for which in 0..this.fit_specs.len() {
            if this.may_trust_hints(which, control)? {
                this.fit_specs[which].trust_hints();
            }
            this.nanos += this.fit_specs[which].nanos(toy.columns[0][0].len());
        }
        Ok(this)
    }

    /// `toys` as the data of a recipe.
    pub(super) fn sets<'a>(&'a self, toys: &'a [Toy], which: usize) -> Sets<'a> {
        self.design.sets(toys, &self.fit_specs[which].model, &self.origins[which])
    }

    pub fn fits(
        design: ToySpec,
        fit_spec: FitSpec,
        count: usize,
        seed: Seed,
        control: &Control,
    ) -> Result<Self> {
        Self::new(design, vec![fit_spec], Report::Fits, count, seed, control)
    }

    /// Each unit gives a figure for each toy, NaN where a fit fails.
    pub fn ratios(
        design: ToySpec,
        null: FitSpec,
        alt: FitSpec,
        count: usize,
        seed: Seed,
        control: &Control,
    ) -> Result<Self> {
        // The alternative must search each toy as it searched the data, or it would find fewer false
        // peaks. It has none to find if it only adds components of known shape.
        let mut shapes = alt.model.component_params();
        shapes.sort_unstable();
        shapes.dedup();
        let alt = if (1..=null.start.len()).contains(&shapes.len()) {
            let values = true_values((&design.truth, &design.values), &alt.model, &design.given, control)?;
            alt.hinted(&values)
        } else {
            alt
        };
        Self::new(design, vec![null, alt], Report::Ratio, count, seed, control)
    }
}

impl Job for Toys {
    const NAME: &'static str = "toys";
    type Output = Results;
    type Workspace = Workshop;

    fn units(&self) -> usize {
        self.count.div_ceil(unit_size(self.nanos))
    }

    fn unit_nanos(&self) -> f64 {
        self.nanos * unit_size(self.nanos) as f64
    }

    fn workspace(&self) -> Workshop {
        let fitters = self.fit_specs.iter().map(Fitter::new).collect();
        Workshop {
            drawer: self.design.drawer(),
            fitters,
            fits: Default::default(),
            panel: match &self.report {
                Report::Goodness(scorings) => Some(Panel::new(&self.design.truth, scorings)),
                _ => None,
            },
        }
    }

    fn run(&self, shop: &mut Workshop, unit: usize, control: &Control) -> Result<Results> {
        let (size, fits) = (unit_size(self.nanos), &mut shop.fits);
        let mut results = Results::with_capacity(size, self.fit_specs[0].width());
        let (end, coordinates): (_, Vec<_>) =
            (self.count.min((unit + 1) * size), self.fit_specs.iter().map(FitSpec::coordinates).collect());
        let together = self.design.together();
        for first in (unit * size..end).step_by(together) {
            self.design.draw(&mut shop.drawer, self.seed, first, control)?;
            let toys = &shop.drawer.toys[..together.min(end - first)];
            for (which, (fitter, fits)) in shop.fitters.iter_mut().zip(&mut *fits).enumerate() {
                let sets = self.sets(toys, which);
                fits.clear();
                let out = if self.report == Report::Fits { &mut results } else { &mut *fits };
                fitter.fit(&coordinates[which], &sets, out, control)?;
                if let Some(panel) = &mut shop.panel {
                    let seed = self.seed.child("scores").nth(first as u64);
                    panel.examine(&sets, &mut fitter.bundle, fits, seed, &mut results.figures, control)?;
                }
            }
            if self.report == Report::Ratio {
                let loglik = |which: usize, k: usize| {
                    if fits[which].status[k].has_supremum() {
                        fits[which].figures[k * self.fit_specs[which].width()]
                    } else {
                        f64::NAN
                    }
                };
                results.figures.extend((0..toys.len()).map(|k| 2.0 * (loglik(1, k) - loglik(0, k))));
            }
        }
        Ok(results)
    }
}

/// The bias of each estimate, in its coordinate, from refits of simulated data. The model is one of so many
/// independent `parts`, whose biases add up.
pub fn refit_bias(
    model: &Arc<Model>,
    fit: &Estimates,
    parts: usize,
    seed: Seed,
    control: &Control,
) -> Result<Vec<f64>> {
    const REFITS: usize = 256;
    let (count, edges) = (fit.values.len(), model.edge_params());
    let (mut bias, mut fit_spec) =
        (vec![0.0; count], FitSpec::new(model.clone(), &[], false)?.hinted(&fit.values));
    fit_spec.trust_hints();
    fit_spec.held = (0..count).map(|i| fit.at_bound[i] || edges.contains(&i)).collect();
    for part in model.root.factors() {
        let Part::Gaussian(gaussian) = part else { continue };
        gaussian.sigma.iter().filter_map(|arg| arg.as_param()).for_each(|i| bias[i] = -1.0 / fit.size);
        part.args().iter().flat_map(|arg| arg.params()).for_each(|i| fit_spec.held[i] = true);
    }
    let free: Vec<usize> = (0..count).filter(|&i| !fit_spec.held[i]).collect();
    // With many rows for each parameter, the bias is a small part of the error.
    if fit.size > 400.0 * (free.len() * parts) as f64 {
        return Ok(bias);
    }
    (0..count).filter(|&i| fit_spec.held[i]).for_each(|i| fit_spec.start[i] = Some(fit.values[i]));
    // The bias goes as one over the rows, so smaller data sets will do.
    let rows = model
        .extended()
        .is_none()
        .then_some(fit.size.min(200f64.max(20.0 * free.len() as f64 / model.modelled as f64)));
    let design = ToySpec::new(
        model.clone(),
        fit.values.clone(),
        rows,
        Vec::new(),
        vec![Limits::default(); model.modelled],
    )?;
    let (shrink, width) = (design.rows / fit.size, fit_spec.width());
    let found = control.run(&Toys::fits(design, fit_spec, REFITS, seed, control)?)?;
    for i in free {
        let at = |value: f64| model.parameters[i].transform.coordinate(fit.values[i], value);
        let refits = found.iter().flat_map(|unit| unit.figures.chunks(width));
        let moves: Vec<f64> =
            refits.map(|refit| at(refit[1 + i]) - at(fit.values[i])).filter(|by| by.is_finite()).collect();
        bias[i] = shrink * moves.iter().sum::<f64>() / moves.len().max(1) as f64;
    }
    Ok(bias)
}
