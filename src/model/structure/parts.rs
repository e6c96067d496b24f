//! The independent parts of a wide model, which are cheaper to treat one by one.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::model::{Model, ModelSpec};

/// A model with no more parameters than this costs as little whole.
const FEW: usize = 32;

/// A model of some columns, and where its parameters and columns stand in the whole.
pub struct Independent {
    pub model: Arc<Model>,
    pub params: Vec<usize>,
    pub columns: Vec<usize>,
}

fn places<'a>(names: impl Iterator<Item = &'a String>) -> FxHashMap<&'a str, usize> {
    names.map(String::as_str).zip(0..).collect()
}

impl Model {
    /// Runs of factors that share no parameter and no modelled column with the others.
    fn runs(&self) -> Vec<Range<usize>> {
        let (factors, count) = (self.root.factors(), self.parameters.len());
        // Parameters and columns in one numbering.
        let uses = |k: usize| {
            let (args, part) = (factors[k].args(), &factors[k]);
            let columns = args.iter().flat_map(|arg| arg.columns()).chain(part.columns());
            let shares = part.mixtures().into_iter().flat_map(|mixture| mixture.shares());
            let params = args.iter().flat_map(|arg| arg.params()).chain(shares);
            params.chain(columns.filter(|&c| c < self.modelled).map(|c| count + c)).collect::<Vec<_>>()
        };
        let mut last_use = vec![0; count + self.modelled];
        (0..factors.len()).for_each(|k| uses(k).into_iter().for_each(|i| last_use[i] = k));
        let (mut runs, mut first, mut reach) = (Vec::new(), 0, 0);
        for k in 0..factors.len() {
            reach = uses(k).into_iter().fold(reach, |reach, i| reach.max(last_use[i]));
            if reach == k {
                runs.push(std::mem::replace(&mut first, k + 1)..k + 1);
            }
        }
        runs
    }

    /// Its parts, if it is wide and comes apart; else none.
    pub fn independent_parts(&self) -> Result<Vec<Independent>> {
        if self.parameters.len() > FEW { self.all_independent_parts() } else { Ok(Vec::new()) }
    }

    /// Its parts, however few parameters it has; none if it does not come apart.
    pub fn all_independent_parts(&self) -> Result<Vec<Independent>> {
        let ModelSpec::Joint(laws) = &self.definition.spec else { return Ok(Vec::new()) };
        let is_plain = self.constraints.is_empty()
            && self.definition.ranges.is_empty()
            && laws.len() == self.root.factors().len();
        let Some(runs) = is_plain.then(|| self.runs()).filter(|runs| runs.len() > 1) else {
            return Ok(Vec::new());
        };
        let (columns, params) =
            (places(self.columns.iter()), places(self.parameters.iter().map(|p| &p.name)));
        let part = |run: Range<usize>| {
            let model = Self::new(ModelSpec::Joint(laws[run].to_vec()))?;
            Ok(Independent {
                params: model.parameters.iter().map(|parameter| params[&*parameter.name]).collect(),
                columns: model.columns.iter().map(|name| columns[&**name]).collect(),
                model: model.into(),
            })
        };
        runs.into_iter().map(part).collect()
    }
}
