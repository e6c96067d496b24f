//! The models that no search can take on, which are refused before one begins.

use super::Problem;
use crate::error::Result;
use crate::model::Part;
use crate::refuse;

/// The most parameters that Newton's method is given, and the most columns of a multivariate normal
/// whose correlations it is given. Beyond these, the second derivatives take too long to write out.
const MAX_SEARCHED: usize = 400;
const MAX_SEARCHED_COLUMNS: usize = 12;

pub(super) fn check_searchable(problem: &Problem, held: &[bool]) -> Result<()> {
    let (model, searched) = (problem.model, held.iter().filter(|&&held| !held).count());
    if searched > MAX_SEARCHED {
        refuse!(Limit, "the model has {searched} parameters to search for; the limit is {MAX_SEARCHED}");
    }
    let mut widest = 0;
    model.root.walk(&mut |part| match part {
        Part::Gaussian(g) if g.corr.iter().flat_map(|arg| arg.params()).any(|i| !held[i]) => {
            widest = widest.max(g.columns.len())
        }
        _ => {}
    });
    if widest > MAX_SEARCHED_COLUMNS {
        refuse!(
            Limit,
            "a MultivariateNormal of more than {MAX_SEARCHED_COLUMNS} columns can be fitted only whole: not in a mixture, partly fixed, profiled or with sandwich errors"
        );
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
