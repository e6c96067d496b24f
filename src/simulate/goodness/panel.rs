//! All the statistics of a model: its own, or those of each of its parts and then of its constraints.

use super::checks::Check;
use super::scores::{Examiner, Scoring};
use crate::data::{Dataset, Observations};
use crate::error::Result;
use crate::model::{Independent, Model};
use crate::parallel::Control;
use crate::random::Seed;
use crate::simulate::Results;
use crate::simulate::interleaved::Bundle;
use crate::simulate::sets::Sets;

pub(crate) enum Panel {
    Whole(Box<Examiner>),
    Parts(Vec<(Independent, Examiner, Bundle)>),
}

fn name(model: &Model, check: Check) -> String {
    let mut name = match check {
        Check::Shape(c) if model.is_table() => return model.columns[c].clone(),
        Check::Shape(_) => "shape".into(),
        Check::Spread(c) if model.modelled > 1 => return format!("{} spread", model.columns[c]),
        Check::Spread(_) => "spread".into(),
        Check::Dependence => "dependence".into(),
        Check::Constraints => "constraints".into(),
        Check::Total => String::from("total"),
    };
    if let [channel] = &model.channels[..] {
        name = format!("{} {name}", channel.name);
    }
    name
}

impl Panel {
    /// There is one of `scorings` for each part.
    pub fn new(model: &Model, scorings: &[Scoring]) -> Self {
        if !model.is_simultaneous() {
            return Self::Whole(Examiner::new(model, scorings[0]).into());
        }
        let part = |(own, &scoring): (Independent, _)| {
            let (examiner, bundle) = (Examiner::new(&own.model, scoring), Bundle::new(own.columns.len()));
            (own, examiner, bundle)
        };
        let parts = model.channel_models().expect("the design was made of them");
        Self::Parts(parts.into_iter().zip(scorings).map(part).collect())
    }

    /// What each statistic is, and its name.
    pub fn checks(&self, model: &Model) -> Vec<(Check, String)> {
        let named = |own: &Model, check: Check| {
            let mut name = name(own, check);
            while !matches!(check, Check::Shape(_)) && model.columns[..model.modelled].contains(&name) {
                name.push('_');
            }
            (check, name)
        };
        match self {
            Self::Whole(examiner) => examiner.checks.iter().map(|&check| named(model, check)).collect(),
            Self::Parts(parts) => {
                let each = parts.iter().flat_map(|(own, examiner, _)| {
                    examiner.checks.iter().map(|&check| named(&own.model, check))
                });
                each.chain((!model.constraints.is_empty()).then(|| named(model, Check::Constraints)))
                    .collect()
            }
        }
    }

    /// The statistics of the data themselves.
    pub fn of_data(
        &mut self,
        (model, values): (&Model, &[f64]),
        given: &Observations,
        seed: Seed,
        control: &Control,
    ) -> Result<Vec<f64>> {
        let mut all = Vec::new();
        let mut add = |examiner: &mut Examiner, model: &Model, values: &[f64], given: &Observations, seed| {
            let data = Dataset::new(model, given)?;
            all.extend(examiner.alone(model, values, &data, seed, control)?);
            all.extend(examiner.of_totals(model, values, data.size, &[]));
            Ok(())
        };
        match self {
            Self::Whole(examiner) => add(examiner, model, values, given, seed)?,
            Self::Parts(parts) => {
                for (k, ((own, examiner, _), given)) in
                    parts.iter_mut().zip(given.split(&model.channels)).enumerate()
                {
                    add(examiner, &own.model, &own.values(values), &given, seed.nth(k as u64))?;
                }
                all.extend((!model.constraints.is_empty()).then(|| model.deviance_of_readings(values, &[])));
            }
        }
        Ok(all)
    }

    /// Adds to `out` the statistics of each of the `sets` that has a fit.
    pub fn examine(
        &mut self,
        sets: &Sets,
        bundle: &mut Bundle,
        fits: &Results,
        seed: Seed,
        out: &mut Vec<f64>,
        control: &Control,
    ) -> Result<()> {
        let parts = match self {
            Self::Whole(examiner) => return examiner.examine(sets, bundle, fits, seed, out, control),
            Self::Parts(parts) => parts,
        };
        let (model, each_fit) = (sets.model, || fits.figures.chunks(fits.figures.len() / sets.len));
        let mut found = Vec::new();
        for (k, (own, examiner, bundle)) in parts.iter_mut().enumerate() {
            let figures = each_fit().flat_map(|fit| [fit[0]].into_iter().chain(own.values(&fit[1..])));
            let (fits, mut statistics) =
                (Results { figures: figures.collect(), status: fits.status.clone() }, Vec::new());
            bundle.release();
            examiner.examine(
                &sets.of_channel(k, own),
                bundle,
                &fits,
                seed.nth(k as u64),
                &mut statistics,
                control,
            )?;
            found.push((statistics, examiner.checks.len()));
        }
        let fitted = each_fit().enumerate().filter(|&(lane, _)| fits.is_fitted(lane));
        for (row, (lane, fit)) in fitted.enumerate() {
            found.iter().for_each(|(statistics, width)| out.extend(&statistics[row * width..][..*width]));
            let values = &fit[1..][..model.parameters.len()];
            out.extend(
                (!model.constraints.is_empty()).then(|| model.deviance_of_readings(values, sets.moves[lane])),
            );
        }
        Ok(())
    }
}
