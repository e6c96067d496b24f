//! The models that no search can take on, which are refused before one begins.

use rustc_hash::FxHashSet;

use super::Problem;
use super::objective::{MAX_ENTANGLED, wide_predictors};
use crate::error::Result;
use crate::model::{Arg, Gaussian, Model, Part};
use crate::refuse;

/// The most parameters that Newton's method is given. Its Hessian is dense.
const MAX_SEARCHED: usize = 2000;

/// Refuses correlations that only their moments could have given.
fn check_correlations(problem: &Problem, held: &[bool]) -> Result<()> {
    let mut refused = None;
    problem.model.root.walk(&mut |part| {
        let Part::Gaussian(gaussian) = part else { return };
        let is_searched = gaussian.corr.iter().flat_map(|arg| arg.params()).any(|i| !held[i]);
        if is_searched && gaussian.shrink.is_some() {
            refused = Some("with shrink=".into());
        } else if is_searched && gaussian.is_wide() {
            refused = Some(format!("of more than {} columns", Gaussian::MAX_UNROLLED));
        }
    });
    if let Some::<String>(which) = refused {
        refuse!(
            Limit,
            "a MultivariateNormal {which} can be fitted only whole, alone or in a Mixture of its like with free weights: not partly fixed, with expressions for its means, profiled or with sandwich errors"
        );
    }
    Ok(())
}

/// Refuses a model whose Hessian is too large to write out. A predictor counts as one variable, and the variables
/// of separate columns have no second derivatives in each other.
fn check_entangled(model: &Model, held: &[bool]) -> Result<()> {
    let predictors = wide_predictors(model, held);
    let variables = |factor: &Part| {
        let shares = factor.mixtures().into_iter().flat_map(|mixture| mixture.shares());
        let own = factor.args().into_iter().flat_map(Arg::params).chain(shares);
        own.filter(|&i| held.get(i) != Some(&true)).collect::<FxHashSet<_>>().len()
    };
    let root = predictors.as_ref().map_or(&model.root, |predictors| predictors.root());
    let count = root.factors().iter().map(|factor| variables(factor).pow(2)).sum::<usize>().isqrt();
    if count > MAX_ENTANGLED {
        refuse!(
            Limit,
            "the model has {count} parameters to search for that act on the same rows, and are not coefficients in a sum of columns; the limit is {MAX_ENTANGLED}"
        );
    }
    Ok(())
}

pub(super) fn check_searchable(problem: &Problem, held: &[bool]) -> Result<()> {
    let (model, searched) = (problem.model, held.iter().filter(|&&held| !held).count());
    check_correlations(problem, held)?;
    if searched > MAX_SEARCHED {
        refuse!(Limit, "the model has {searched} parameters to search for; the limit is {MAX_SEARCHED}");
    }
    if searched > MAX_ENTANGLED {
        check_entangled(model, held)?;
    }
    let leaves = model.root.mixtures().into_iter().flat_map(|mixture| &mixture.parts).flat_map(Part::leaves);
    if let Some(i) = leaves.flat_map(|leaf| leaf.edge_params()).find(|&i| !held[i]) {
        refuse!(
            Limit,
            "{} is an end of a Uniform inside a Mixture, where the likelihood jumps at every value; give the ends as numbers",
            model.names([i])
        );
    }
    Ok(())
}
