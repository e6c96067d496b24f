//! Mixtures of multivariate normals that are wholly free. Their steps and their information have closed forms
//! in matrices, where a tape would have a node for each of the Hessian's entries.

mod em;
mod information;
mod search;
mod starts;

use self::em::{Cloud, Clusters, End, Frame, Run, moved};
use self::information::{coordinates, doubts, greatest_missing_share, information, out_of_frame};
use self::search::{Rated, search};
use super::ordered;
use crate::error::{Cause, Error, Result};
use crate::fit::diagnose::{find_spike, spurious_penalty};
use crate::fit::exact::{Exact, Whole, check_regular, own, plain_weights};
use crate::fit::tolerances::{CLOSE, DECISIVE, DISTINCT};
use crate::fit::{LocalMaximum, Moments, Problem, Solution, Uncertainty};
use crate::math::linalg::Matrix;
use crate::model::{Mixture, Part, Shrink, Weight};
use crate::refuse;

/// The values, those of other maxima, and the uncertainty of [`Normals::params`] if it is known.
type Solved = (Vec<f64>, Vec<Vec<f64>>, Option<Uncertainty>);

const FINAL: Run = Run { steps: 3000, tolerance: 1e-15 };
/// The squared distance, in errors, within which the maximum counts as reached.
const REACHED: f64 = 1e-8;
/// The search runs on about this many rows, or so many for each mean.
const SEARCHED_ROWS: usize = 6_000;
const ROWS_A_MEAN: usize = 30;
/// The most maxima of a subsample that are tried on all the rows.
const MOST_UNDECIDED: usize = 6;
/// The most parameters whose information is written out.
const MAX_INFORMED: usize = 2000;

struct Normals<'a> {
    problem: &'a Problem<'a>,
    mixture: &'a Mixture,
    components: Vec<Whole<'a>>,
    /// Each component's weight or yield, unless that is what the others leave.
    amounts: Vec<Option<usize>>,
    shrink: Vec<Option<Shrink>>,
    /// What is known before the fit.
    blank: &'a Solution,
}

/// Fits each such mixture among the model's factors, and holds its parameters. If the maximum is still to be
/// verified, or its errors must be a sandwich's, it leaves them free and started for Newton's method.
pub fn solve_normal_mixtures(problem: &Problem, solution: &mut Solution) -> Result<()> {
    for (factor, part) in problem.model.root.factors().iter().enumerate() {
        let Part::Mixture(mixture) = part else { continue };
        let Some(normals) = Normals::of(problem, mixture, solution) else { continue };
        let (values, others, uncertainty) = normals.solve()?;
        let params = normals.params();
        if problem.model.root.factors().len() == 1 {
            let noted = |values: Vec<f64>| Ok(LocalMaximum { loglik: -problem.value(&values)?, values });
            solution.seen = others.into_iter().map(noted).collect::<Result<_>>()?;
        }
        solution.values = values;
        if uncertainty.is_some() {
            params.iter().for_each(|&i| solution.held[i] = true);
            solution.exact.push(Exact { factor, params, uncertainty });
        }
    }
    Ok(())
}

impl<'a> Normals<'a> {
    fn of(problem: &'a Problem<'a>, mixture: &'a Mixture, blank: &'a Solution) -> Option<Self> {
        let (model, columns) = (problem.model, mixture.parts[0].columns());
        let component = |part: &'a Part| {
            let [Part::Gaussian(gaussian)] = part.factors() else { return None };
            let whole = Whole::of(model, gaussian, &blank.held)
                .filter(|_| gaussian.columns == columns && gaussian.transforms.is_empty())?;
            (!whole.means.is_empty() && !whole.spreads.is_empty()).then_some(whole)
        };
        let components: Vec<Whole> = mixture.parts.iter().map(component).collect::<Option<_>>()?;
        let top = if mixture.extended { f64::INFINITY } else { 1.0 };
        let is_free = |&i: &usize| {
            !blank.held[i] && (model.parameters[i].lower, model.parameters[i].upper) == (0.0, top)
        };
        let amount = |weight: &Weight| match weight {
            Weight::Rest => Some(None),
            Weight::Share(i) => Some(*i).filter(is_free).map(Some),
            Weight::Given(arg) => own(model, arg).filter(is_free).map(Some),
        };
        let amounts = mixture.weights.iter().map(amount).collect::<Option<_>>()?;
        let can_add_up = mixture.extended || mixture.given().count() < mixture.parts.len();
        let shrink = components.iter().map(|own| own.gaussian.shrink).collect();
        (columns.len() > 1 && can_add_up && model.constraints.is_empty() && plain_weights(problem).is_some())
            .then_some(Self { problem, mixture, components, amounts, shrink, blank })
    }

    /// Component by component: its amount, its means, its sigmas and its correlations.
    fn params(&self) -> Vec<usize> {
        self.components
            .iter()
            .zip(&self.amounts)
            .flat_map(|(whole, amount)| amount.iter().copied().chain(whole.params()))
            .collect()
    }

    fn values(&self, clusters: &Clusters) -> Vec<f64> {
        let (mut values, total) =
            (self.blank.values.clone(), clusters.iter().map(|own| own.rows).sum::<f64>());
        let unit = if self.mixture.extended { self.problem.gain } else { total };
        for ((whole, amount), own) in self.components.iter().zip(&self.amounts).zip(clusters) {
            whole.write(own, &mut values);
            amount.iter().for_each(|&i| values[i] = own.rows / unit);
        }
        values
    }

    /// The reverse, for so many `rows` in all. Components that have no weights are given equal ones.
    fn clusters(&self, values: &[f64], rows: f64) -> Clusters {
        let (model, count) = (self.problem.model, self.components.len());
        let shares = Some(model.component_shares(self.mixture, values))
            .filter(|all| all.iter().all(|&share| share > 0.0));
        let of = |(whole, share): (&Whole, f64)| Moments {
            rows: share * rows,
            mean: whole.gaussian.mean(model, values),
            covariance: whole.gaussian.covariance(model, values),
            shrinkage: 0.0,
        };
        self.components.iter().zip(shares.unwrap_or(vec![1.0 / count as f64; count])).map(of).collect()
    }

    fn spike(&self, end: &End) -> Result<Option<Error>> {
        // The other factors may have no values yet.
        let (mut others, values) = (vec![true; self.blank.held.len()], self.values(&end.clusters));
        self.params().into_iter().for_each(|i| others[i] = false);
        find_spike(self.problem, &values, &others, end.loglik.is_nan())
    }

    /// NaN if a component has collapsed.
    fn penalised(&self, cloud: &Cloud, end: &End) -> Result<f64> {
        if end.loglik.is_nan() || self.spike(end)?.is_some() {
            return Ok(f64::NAN);
        }
        let optimism =
            if cloud.is_shrunken() { cloud.optimism(&end.clusters, self.problem.control)? } else { 0.0 };
        Ok(end.loglik - optimism - spurious_penalty(self.problem, &self.values(&end.clusters))?)
    }

    fn collapse(&self, end: &End) -> Result<Error> {
        let (rows, columns) = (
            end.clusters.iter().map(|own| own.rows).fold(f64::INFINITY, f64::min),
            end.clusters[0].mean.len(),
        );
        let scale = self.problem.data.size / end.clusters.iter().map(|own| own.rows).sum::<f64>();
        Ok(self.spike(end)?.unwrap_or(Error::Fit(
            Cause::Collapsed,
            format!(
                "a component has collapsed onto rows that do not span its {columns} columns, where the likelihood is unbounded; the smallest has about {:.0}. Use fewer components, or MultivariateNormal(shrink=)",
                rows * scale
            ),
        )))
    }

    /// Shows `work` the rows of a problem, with weights that count as observations do.
    fn with_cloud<T>(&self, problem: &Problem, work: impl FnOnce(&Cloud) -> T) -> T {
        let weights: Option<Vec<f64>> = plain_weights(problem)
            .flatten()
            .map(|own| own.iter().map(|weight| weight * problem.gain).collect());
        work(&Cloud {
            columns: self.components[0].columns(problem),
            weights: weights.as_deref(),
            shrink: &self.shrink,
        })
    }

    /// The maxima that may be the best, or close to it, from the best down; and whether they are of a subsample.
    fn candidates(&self, cloud: &Cloud) -> Result<(Vec<Rated>, bool)> {
        let (problem, first) = (self.problem, &self.components[0]);
        let all = Moments::of(&cloud.columns, cloud.weights, None, problem.control)?;
        check_regular(
            problem,
            first,
            &all.shrunken_as(first.gaussian.shrink, &cloud.columns, cloud.weights),
        )?;
        let means: Vec<Vec<f64>> =
            self.components.iter().map(|own| own.gaussian.mean(problem.model, &self.blank.values)).collect();
        let means = means.iter().flatten().all(|mean| mean.is_finite()).then_some(&means[..]);
        let few =
            problem.thinned(SEARCHED_ROWS.max(ROWS_A_MEAN * self.components.len() * cloud.columns.len()));
        let searched =
            Problem { data: few.as_ref().map_or(problem.data, |(data, _)| data), ..problem.clone() };
        let mut found = self.with_cloud(&searched, |cloud| search(self, &searched, cloud, means))?;
        // Any mixture can collapse. That is the answer only if most starts lead there.
        let [regular, votes] = [true, false].map(|only| {
            found.iter().filter(|own| own.is_regular() || !only).map(|own| own.votes).sum::<usize>()
        });
        if 4 * regular < votes {
            return Err(self.collapse(&found[found.len() - 1].end)?);
        }
        let floor = found[0].penalised_loglik - CLOSE;
        found.retain(|own| own.is_settled && own.is_regular() && own.end.loglik > floor);
        found.dedup_by(|a, b| (a.end.loglik - b.end.loglik).abs() < DISTINCT);
        Ok((found, few.is_some()))
    }

    /// The best maximum on all the rows, under its proper names, and the values of those that come close.
    fn maximum(&self, cloud: &Cloud) -> Result<(End, Vec<Vec<f64>>)> {
        let (problem, rows) = (self.problem, cloud.total());
        let finish = |values: &[f64]| {
            let end = cloud.run(self.clusters(values, rows), FINAL, problem.control)?;
            self.penalised(cloud, &end).map(|penalised| (end, penalised))
        };
        if self.components.iter().flat_map(Whole::params).all(|i| self.blank.values[i].is_finite())
            && let (end, penalised) = finish(&self.blank.values)?
            && !penalised.is_nan()
        {
            return Ok((end, Vec::new()));
        }
        let ((found, is_thinned), mut best, mut others) =
            (self.candidates(cloud)?, None::<(End, f64)>, Vec::new());
        for (k, candidate) in found.iter().enumerate() {
            let values = ordered(problem, &self.values(&candidate.end.clusters), &self.blank.held);
            let is_undecided = is_thinned
                && k < MOST_UNDECIDED
                && candidate.penalised_loglik > found[0].penalised_loglik - DECISIVE;
            if !(is_undecided || best.as_ref().is_none_or(|(_, penalised)| penalised.is_nan())) {
                others.push(values);
                continue;
            }
            let mut other = Some(finish(&values)?);
            if best
                .as_ref()
                .is_none_or(|(_, top)| top.is_nan() || other.as_ref().is_some_and(|own| own.1 > *top))
            {
                std::mem::swap(&mut best, &mut other);
            }
            others.extend(
                other.filter(|(_, penalised)| !penalised.is_nan()).map(|(end, _)| self.values(&end.clusters)),
            );
        }
        match best.expect("some start was regular") {
            (end, penalised) if penalised.is_nan() => Err(self.collapse(&end)?),
            (end, _) => Ok((end, others)),
        }
    }

    fn solve(&self) -> Result<Solved> {
        self.with_cloud(self.problem, |cloud| {
            let (end, mut others) = self.maximum(cloud)?;
            // The ends of shrunken steps are no maxima.
            others.retain(|_| !cloud.is_shrunken());
            let values = self.values(&end.clusters);
            if self.problem.request.needs_scores {
                return Ok((values, others, None));
            }
            let uncertainty = self.uncertainty(cloud, &end.clusters, &values)?;
            if uncertainty.is_none() && (cloud.is_shrunken() || self.components[0].gaussian.is_wide()) {
                refuse!(
                    Fit(NoConvergence),
                    "no convergence: after {} steps of EM the likelihood is still level or rising; use fewer components",
                    FINAL.steps
                );
            }
            Ok((values, others, uncertainty))
        })
    }

    /// How each amount changes with each component's rows.
    fn amount_slopes(&self, clusters: &Clusters) -> Matrix {
        let total = clusters.iter().map(|own| own.rows).sum::<f64>();
        Matrix::from_fn(clusters.len(), |k, l| match self.mixture.extended {
            true => f64::from(k == l) / self.problem.gain,
            false => (f64::from(k == l) - clusters[k].rows / total) / total,
        })
    }

    /// `None` unless `clusters` prove to be a maximum.
    fn uncertainty(&self, cloud: &Cloud, clusters: &Clusters, values: &[f64]) -> Result<Option<Uncertainty>> {
        let (control, each, slopes) =
            (self.problem.control, coordinates(cloud.columns.len()), self.amount_slopes(clusters));
        let Some((_, memberships)) = cloud.memberships(clusters, control)? else { return Ok(None) };
        let Some((frame, next)) = Frame::at(clusters).zip(cloud.step(clusters, control)?) else {
            return Ok(None);
        };
        let (doubts, gradient) =
            (doubts(cloud, &memberships), frame.of(&moved(&next.clusters, -1.0, clusters)));
        // A mean can be no nearer than the spacing of floats allows.
        let spacing = |own: &Moments| {
            own.mean
                .iter()
                .zip(own.sigmas())
                .map(|(mean, sigma)| own.rows * (4.0 * f64::EPSILON * mean / sigma).powi(2))
                .sum::<f64>()
        };
        let reached = REACHED + clusters.iter().map(spacing).sum::<f64>();
        // Where each amount, mean, sigma and correlation would stand if every amount were a parameter.
        let kept: Vec<usize> = (0..clusters.len() * each)
            .filter(|at| at % each > 0 || self.amounts[at / each].is_some())
            .collect();
        if kept.len() <= MAX_INFORMED && !doubts.is_empty() && !cloud.is_shrunken() {
            let inverse = information(cloud, clusters, &doubts, control)?.inverse();
            let Some(inverse) = inverse.filter(|inverse| inverse.quadratic(&gradient) < reached) else {
                return Ok(None);
            };
            // Each amount takes the place of its component's rows: in the matrix's rows, and then in its columns.
            let mut covariance = out_of_frame(clusters, inverse);
            for _ in 0..2 {
                covariance = covariance.transposed();
                for j in 0..covariance.size {
                    let rows: Vec<f64> = covariance[j].iter().step_by(each).copied().collect();
                    covariance[j]
                        .iter_mut()
                        .step_by(each)
                        .zip(slopes.apply(&rows))
                        .for_each(|(to, own)| *to = own);
                }
            }
            return Ok(Some(covariance.mirrored().restricted(&kept).into()));
        }
        // No variance is more than it would be with this share of the rows, were their components known.
        let share =
            1.0 - if doubts.is_empty() { 0.0 } else { greatest_missing_share(cloud, clusters, control)? };
        if !(gradient.iter().map(|x| x * x).sum::<f64>() < reached * share) {
            return Ok(None);
        }
        let place = |at: usize| kept.partition_point(|&own| own < at);
        let given: Vec<usize> = (0..clusters.len()).filter(|&k| self.amounts[k].is_some()).collect();
        let counts = Matrix::from_fn(clusters.len(), |k, l| f64::from(k == l) * clusters[k].rows / share);
        let mut groups = vec![(
            given.iter().map(|k| place(k * each)).collect(),
            slopes.around(&counts).restricted(&given).into(),
        )];
        for (k, (whole, own)) in self.components.iter().zip(clusters).enumerate() {
            let uncertainty = whole.uncertainty(self.problem.model, values, share * own.rows, own.shrinkage);
            groups.push(((place(k * each + 1)..place((k + 1) * each)).collect(), uncertainty));
        }
        Ok(Some(Uncertainty::of_groups(kept.len(), groups)))
    }
}
