//! The log-likelihood over a grid.

use super::{Fitted, ModelRefit};
use crate::data::Dataset;
use crate::error::{Result, show};
use crate::expr::Tier;
use crate::fit::{Goal, Likelihood, Plan};
use crate::model::{Model, Purpose};
use crate::parallel::Control;
use crate::refuse;

const POINTS_A_UNIT: usize = 256;

/// Fills `out`, with the last axis running fastest. Parameters not on the grid are maximised over.
pub fn surface(
    model: &Model,
    data: &Dataset,
    axes: &[(String, &[f64])],
    out: &mut [f64],
    control: &Control,
) -> Result<()> {
    let mut params = Vec::new();
    for (name, grid) in axes {
        let i = model.parameter(name)?;
        let (lower, upper) = (model.parameters[i].lower, model.parameters[i].upper);
        if let Some(value) = grid.iter().find(|&&value| !(lower <= value && value <= upper)) {
            refuse!(
                Model,
                "the grid of '{name}' holds {}; it must lie between {} and {}",
                show(*value),
                show(lower),
                show(upper)
            );
        }
        params.push(i);
    }
    if data.is_empty() {
        refuse!(Data, "the data is empty");
    }
    model.check_finite(data)?;
    let count = model.parameters.len();
    let plan = Plan::new(&data.layout, &vec![true; count], Goal::Likelihood);
    let nanos = (plan.tape(model).nanos(Tier::Step, data.len()) + 50.0)
        * if params.len() < count { 100.0 } else { 1.0 };
    let size = POINTS_A_UNIT.max(out.len() / 256);
    let (nanos, parts) = (nanos * out.len() as f64, out.chunks_mut(size));
    control.map_parts(
        parts,
        nanos,
        || (),
        |(), unit, part, control| {
            let mut values = vec![f64::NAN; count];
            let mut refit = ModelRefit::new(model, data, &values, control);
            let mut forms = [Purpose::Repeated, Purpose::Careful]
                .map(|purpose| Likelihood::new(model, Plan { purpose, ..plan.clone() }, data, &[], control));
            for (k, loglik) in part.iter_mut().enumerate() {
                let mut point = unit * size + k;
                for (&i, (_, grid)) in params.iter().zip(axes).rev() {
                    (values[i], point) = (grid[point % grid.len()], point / grid.len());
                }
                *loglik = match params.len() < count {
                    true => refit.loglik(&params.iter().map(|&i| (i, values[i])).collect::<Vec<_>>())?,
                    false => Some(-forms[0].at(&values)?)
                        .filter(|quick| quick.is_finite())
                        .map_or_else(|| forms[1].at(&values).map(|value| -value), Ok)?,
                };
                // Where the model is not valid, as at a sigma of 0, the data are impossible.
                *loglik = loglik.max(f64::NEG_INFINITY);
            }
            Ok(())
        },
    )?;
    Ok(())
}
