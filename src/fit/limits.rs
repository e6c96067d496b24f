//! Parameters on their way to a limit: whether they may rest there, or run away for ever.

use super::{Problem, Solution};
use crate::error::{Cause, Error, Result};
use crate::model::Chart;

impl Problem<'_> {
    /// A very uncertain scale may have stopped on a slope too gentle to feel, with rounding for its
    /// curvature. So each such parameter, with its coordinate's variance, is moved to see that it matters.
    pub(super) fn find_slide(
        &self,
        solution: &Solution,
        vague: &[(usize, f64)],
    ) -> Result<Option<(usize, f64)>> {
        const STEP: f64 = 0.5;
        for &(i, variance) in vague {
            let chart = self.model.parameters[i].chart;
            let drop = |step: f64| self.drop_at(solution, i, chart.value(solution.values[i], step));
            let (below, above) = (drop(-STEP)?, drop(STEP)?);
            let sign = if below < above { -1.0 } else { 1.0 };
            // A shallow maximum is level nearby too, but falls further out.
            if below.min(above) < 0.1 * STEP * STEP / (2.0 * variance) + 1e-9
                && !(drop(4.0 * STEP * sign)? > 0.1)
            {
                return Ok(Some((i, sign)));
            }
        }
        Ok(None)
    }

    /// The first of the `moves` along a ridge that is level only because it has been followed far: held
    /// back at its `origin`, the parameter loses, and held further on it does not.
    pub(super) fn find_ridge(
        &self,
        solution: &Solution,
        moves: &[(usize, f64)],
        origin: &[f64],
    ) -> Result<Option<(usize, f64)>> {
        for &(i, sign) in moves {
            let further = self.model.parameters[i].chart.value(solution.values[i], 0.5 * sign);
            // The others may be too far out for the origin to have any value.
            let back = self.drop_at(solution, i, origin[i])?.min(1.0);
            if back > 1e-4 && !(self.drop_at(solution, i, further)? > 0.01 * back) {
                return Ok(Some((i, sign)));
            }
        }
        Ok(None)
    }

    /// What the likelihood loses with parameter `i` held at `value` and the others refitted.
    fn drop_at(&self, solution: &Solution, i: usize, value: f64) -> Result<f64> {
        let (parameter, mut moved) = (&self.model.parameters[i], solution.clone());
        if !(parameter.lower..=parameter.upper).contains(&value) {
            return Ok(f64::INFINITY);
        }
        (moved.values[i], moved.held[i]) = (value, true);
        Ok(solution.loglik - self.climb(moved, 2)?.loglik)
    }

    /// Those of the `moves` that cannot be taken back to the `origin` without a loss.
    pub(super) fn losing(
        &self,
        solution: &Solution,
        moves: Vec<(usize, f64)>,
        origin: &[f64],
    ) -> Result<Vec<(usize, f64)>> {
        let mut kept = Vec::new();
        for (i, sign) in moves {
            let mut values = solution.values.clone();
            values[i] = origin[i];
            kept.extend((self.value(&values)? + solution.loglik > 1e-4).then_some((i, sign)));
        }
        Ok(kept)
    }

    /// Holds the first of these parameters that loses nothing by going all the way to its limit.
    pub(super) fn hold_at_limit(&self, solution: &mut Solution, moves: &[(usize, f64)]) -> Result<bool> {
        for &(i, sign) in moves {
            let (parameter, mut values) = (&self.model.parameters[i], solution.values.clone());
            let limit = if sign < 0.0 { parameter.lower } else { parameter.upper };
            // Formulas need not hold at the limit itself, so a point far toward it may stand in.
            for value in [limit, parameter.chart.value(values[i], 60.0 * sign)] {
                values[i] = value;
                if (-1e-3..1e-6).contains(&(self.value(&values)? + solution.loglik)) {
                    (solution.values, solution.held[i]) = (values, true);
                    solution.limits.push((i, limit));
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// The error for parameters whose likelihood rises for ever as they move in these directions.
    pub(super) fn runaway(&self, moves: &[(usize, f64)]) -> Error {
        let model = self.model;
        let describe = |&(i, sign): &(usize, f64)| {
            let parameter = &model.parameters[i];
            let end = if (sign < 0.0) != (parameter.chart == Chart::Reciprocal) {
                parameter.lower
            } else {
                parameter.upper
            };
            format!("'{}' goes to {}", parameter.name, crate::error::show(end))
        };
        let how = moves.iter().take(8).map(describe).collect::<Vec<_>>().join(" and ");
        let is_moved = |arg: &crate::model::Arg| {
            arg.columns().count() > 0 && arg.params().any(|i| moves.iter().any(|&(own, _)| own == i))
        };
        match model
            .root
            .leaves()
            .into_iter()
            .find(|leaf| leaf.family.is_discrete() && leaf.args.iter().any(is_moved))
        {
            Some(leaf) => Error::Fit(
                Cause::Separation,
                format!(
                    "separation: some rows of {} are predicted perfectly, so there is no finite maximum: {how}",
                    model.label(leaf.column)
                ),
            ),
            None => Error::Fit(
                Cause::Unbounded,
                format!("there is no finite maximum: the likelihood is unbounded, or keeps rising, as {how}"),
            ),
        }
    }
}
