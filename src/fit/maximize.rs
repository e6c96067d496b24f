//! A whole maximisation: closed forms, starts, the search, and the blame for a start with no value.

use super::exact::Exact;
use super::nonsmooth::barrier::Contact;
use super::{Goal, Likelihood, LocalMaximum, Plan, representative};
use crate::error::{Cause, Error, Result, show};
use crate::expr::Tier;
use crate::family::Irregular;
use crate::math::linalg::Matrix;
use crate::model::{Dataset, Model, Part, Purpose, Table, Transform};
use crate::optimize::Method;
use crate::parallel::Control;
use crate::refuse;

/// The most parameters that Newton's method is given, and the most columns of a multivariate normal
/// whose correlations it is given. Beyond these, the second derivatives take too long to write out.
const MAX_SEARCHED: usize = 400;
const MAX_SEARCHED_COLUMNS: usize = 12;

#[derive(Clone)]
pub struct Request {
    /// Where to begin, for each parameter; `None` leaves it to the data.
    pub start: Vec<Option<f64>>,
    /// Parameters that stay at their start.
    pub held: Vec<bool>,
    /// A search to run before Newton's method.
    pub method: Option<Method>,
    pub goal: Goal,
    /// Whether sandwich errors will be taken.
    pub needs_scores: bool,
}

impl Request {
    /// Begins each parameter where the model says, or where `start` does.
    pub fn new(model: &Model, start: &[(String, f64)]) -> Result<Self> {
        model.check_yields()?;
        let mut starts: Vec<_> = model.parameters.iter().map(|parameter| parameter.start).collect();
        for (name, value) in start {
            let i = model.parameter(name)?;
            let (lower, upper) = (model.parameters[i].lower, model.parameters[i].upper);
            if !((lower..=upper).contains(value) && model.parameters[i].transform.can_start(*value)) {
                refuse!(
                    Model,
                    "the start of '{name}' is {}; it must be finite and lie between {} and {}",
                    show(*value),
                    show(lower),
                    show(upper)
                );
            }
            starts[i] = Some(*value);
        }
        Ok(Self {
            held: vec![false; starts.len()],
            start: starts,
            method: None,
            goal: Goal::Likelihood,
            needs_scores: false,
        })
    }

    /// The same, beginning at whichever of `values` a fit can set out from.
    pub fn near(&self, model: &Model, values: &[f64]) -> Self {
        let usable = |(i, &value): (usize, &f64)| {
            (self.held[i] || model.parameters[i].transform.can_start(value)).then_some(value)
        };
        Self { start: values.iter().enumerate().map(usable).collect(), ..self.clone() }
    }
}

#[derive(Clone)]
pub struct Solution {
    pub values: Vec<f64>,
    /// NaN if the start had no value. After a failure it is the highest reached.
    pub loglik: f64,
    /// Why this is no maximum, if it is not.
    pub failure: Option<Error>,
    pub(super) held: Vec<bool>,
    /// Held parameters that belong at a limit, which `values` may only be near.
    pub(super) limits: Vec<(usize, f64)>,
    pub(super) contact: Contact,
    pub(super) exact: Vec<Exact>,
    /// The rounding of corners with which a local search from here begins.
    pub(super) smoothing: f64,
    /// A regular verdict's matrices, and the form of the likelihood that gave them.
    pub(super) curvature: Option<(Matrix, Option<Matrix>, Purpose)>,
    /// The variance of the gradient along that basis, where it had to be taken in another form of the model.
    pub(super) scores: Option<Matrix>,
    /// The maxima that the search met, perhaps many times each, with the gain on their log-likelihoods.
    pub(super) seen: Vec<LocalMaximum>,
}

impl Solution {
    pub fn cause(&self) -> Option<Cause> {
        if let Some(Error::Fit(cause, _)) = &self.failure { Some(*cause) } else { None }
    }

    pub(super) fn is_regular(&self) -> bool {
        self.failure.is_none() && !self.loglik.is_nan()
    }

    /// The values, with those at a limit put there exactly.
    pub fn final_values(&self) -> Vec<f64> {
        let mut values = self.values.clone();
        self.limits.iter().for_each(|&(i, limit)| values[i] = limit);
        values
    }
}

#[derive(Clone)]
pub struct Problem<'a> {
    pub model: &'a Model,
    pub data: &'a Dataset<'a>,
    pub request: &'a Request,
    /// The data tier's inputs, as [`Plan`] lists them; missing ones are 0.
    pub setting: Vec<f64>,
    pub control: &'a Control<'a>,
    /// Undoes the scale of event weights, so that a change of 1/2 is one sigma as the tolerances assume.
    pub gain: f64,
    /// Whether steps keep to the valley that they start in.
    pub is_cautious: bool,
}

impl Plan {
    pub(super) fn careful(self) -> Self {
        Self { purpose: Purpose::Careful, ..self }
    }
}

impl<'a> Problem<'a> {
    pub fn new(
        model: &'a Model,
        data: &'a Dataset<'a>,
        request: &'a Request,
        control: &'a Control<'a>,
    ) -> Self {
        let total = |column: usize| {
            data.groups.iter().flat_map(|group| group.columns[column].iter()).map(|w| w.abs()).sum::<f64>()
        };
        let gain = if data.layout.weighted && !data.is_empty() {
            total(data.layout.weight_column()) / total(data.layout.extra_column())
        } else {
            1.0
        };
        let is_cautious = model.is_nonlinear() || model.has_started_shapes(&request.start);
        Self { model, data, request, setting: Vec::new(), control, gain, is_cautious }
    }

    pub(super) fn likelihood(&self, plan: Plan) -> Likelihood<'_> {
        let mut likelihood = Likelihood::new(self.model, plan, self.data, &self.setting, self.control);
        (likelihood.gain, likelihood.is_rugged) = (self.gain, self.is_cautious);
        likelihood
    }

    pub(super) fn plan(&self, held: &[bool]) -> Plan {
        Plan::new(&self.data.layout, held, self.request.goal)
    }

    /// The rows that each one stands for, if they are thinned.
    pub(super) fn row_factor(&self) -> f64 {
        1.0 + self.setting.first().unwrap_or(&0.0)
    }

    /// The objective at `values`.
    pub fn value(&self, values: &[f64]) -> Result<f64> {
        let plan = self.plan(&vec![true; values.len()]).careful();
        self.likelihood(plan).at(values)
    }

    /// About `rows` evenly spaced rows, and the setting that makes them count for all; or `None` if
    /// that would save little.
    pub(super) fn thinned(&self, rows: usize) -> Option<(Dataset<'static>, Vec<f64>)> {
        self.thinned_by(rows, Table::thinned)
    }

    /// The same, where `thin` takes one row in so many from a table.
    pub(super) fn thinned_by(
        &self,
        rows: usize,
        thin: impl Fn(&Table<'a>, usize) -> Table<'static>,
    ) -> Option<(Dataset<'static>, Vec<f64>)> {
        // An odd step is less likely to fall in with a pattern in the rows.
        let step = (self.data.len() / rows) | 1;
        if step < 3
            || self
                .data
                .groups
                .iter()
                .any(|group| group.columns[self.data.layout.weight_column()].last().is_some_and(|&w| w < 0.0))
        {
            return None;
        }
        let groups = self.data.groups.iter().map(|group| thin(group, step)).collect();
        let data = Dataset { layout: self.data.layout.clone(), groups, size: self.data.size };
        let mut setting = self.setting.clone();
        setting.resize(setting.len().max(1), 0.0);
        setting[0] = (setting[0] + 1.0) * self.data.len() as f64 / data.len() as f64 - 1.0;
        Some((data, setting))
    }

    /// [`Problem::maximize`] with no anchors.
    pub(super) fn maximize_as_written(&self) -> Result<Solution> {
        let mut solution = self.attempt()?;
        // Another path may succeed, and Newton's own is the one that can tell why none does.
        if solution.failure.is_some()
            && (self.request.method.is_some()
                || self.is_cautious && self.request.start.iter().any(Option::is_some))
        {
            let request = Request { method: None, ..self.request.clone() };
            let is_cautious = self.is_cautious && self.request.method.is_some();
            let other = Problem { request: &request, is_cautious, ..self.clone() }.attempt()?;
            if self.request.method.is_some() || other.is_regular() && other.loglik > solution.loglik - 1e-6 {
                solution = other;
            }
        }
        solution.loglik /= self.gain;
        Ok(solution)
    }

    fn attempt(&self) -> Result<Solution> {
        let (model, request) = (self.model, self.request);
        let values = request.start.iter().map(|start| start.unwrap_or(f64::NAN)).collect();
        let mut blank = Solution {
            values,
            loglik: f64::NAN,
            failure: None,
            held: request.held.clone(),
            limits: vec![],
            contact: Contact::default(),
            exact: vec![],
            smoothing: 0.1,
            curvature: None,
            scores: None,
            seen: vec![],
        };
        if self.data.is_empty() {
            return self.without_rows(blank);
        }
        if request.goal == Goal::Likelihood {
            blank.exact = self.solve_exactly(&mut blank.values, &mut blank.held)?;
        }
        self.check_searchable(&blank.held)?;
        let is_known = |i: usize| blank.held[i] || model.parameters[i].transform.can_start(blank.values[i]);
        let known: Vec<bool> = (0..blank.values.len()).map(is_known).collect();
        let solution = match self.scan_features(&blank, &known)? {
            Some(scanned) => self.search_heavy_tails(&blank, &known, scanned)?,
            None => self.search_all(&blank, &known)?,
        };
        let solution = self.search_dips(&blank, &known, solution)?;
        let mut solution = self.search_bounds(&blank, &known, solution)?;
        if solution.loglik.is_nan() && solution.failure.is_none() {
            return self.recover(solution, &known);
        }
        let seen = std::mem::take(&mut solution.seen);
        Ok(Solution { seen, ..self.search_kinks(&blank, solution)? })
    }

    /// The best end from the starts that suit the model.
    pub(super) fn search_all(&self, blank: &Solution, known: &[bool]) -> Result<Solution> {
        if self.model.component_params().into_iter().all(|i| known[i]) {
            let first = self.maximize_once(blank.clone(), known)?;
            return self.search_expressions(blank, known, self.search_heavy_tails(blank, known, first)?);
        }
        let found = self.search_mixtures(blank, known)?;
        if !(found.is_regular() && self.model.is_irregular(&blank.held)) {
            return Ok(found);
        }
        let Solution { values, seen, .. } = found;
        self.maximize_from(Solution { values, seen, smoothing: 2e-3, ..blank.clone() }, 12)
    }

    /// No events are an observation too, if the model says how many to expect: the yields go to their floors.
    fn without_rows(&self, mut solution: Solution) -> Result<Solution> {
        let (model, Some(mixture)) = (self.model, self.model.extended()) else {
            refuse!(Data, "the data is empty: there are no rows to fit")
        };
        for i in mixture
            .given()
            .filter_map(|arg| arg.as_param())
            .filter(|&i| !solution.held[i])
            .collect::<Vec<_>>()
        {
            if model.measured_params().all(|own| own != i) && model.parameters[i].lower >= 0.0 {
                (solution.values[i], solution.held[i]) = (model.parameters[i].lower, true);
            }
        }
        for i in (0..solution.held.len())
            .filter(|&i| !solution.held[i] && solution.values[i].is_nan())
            .collect::<Vec<_>>()
        {
            solution.values[i] = self.fallback(i);
        }
        self.maximize_from(solution, 12)
    }

    fn check_searchable(&self, held: &[bool]) -> Result<()> {
        let (model, searched) = (self.model, held.iter().filter(|&&held| !held).count());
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
        let leaves =
            model.root.mixtures().into_iter().flat_map(|mixture| &mixture.parts).flat_map(Part::leaves);
        if let Some(i) = leaves.flat_map(|leaf| leaf.irregular_params(Irregular::Edges)).find(|&i| !held[i]) {
            refuse!(
                Limit,
                "{} is an end of a Uniform inside a Mixture, where the likelihood jumps at every value; give the ends as numbers",
                model.names([i])
            );
        }
        Ok(())
    }

    pub(super) fn maximize_once(&self, mut solution: Solution, known: &[bool]) -> Result<Solution> {
        let model = self.model;
        let mut is_exact = true;
        if known.contains(&false) {
            let is_weighted = !self.data.layout.is_plain();
            // A few rows give a good start, but only all can show that one lies at a limit.
            let few = (self.data.len() > 20_000 && !model.is_irregular(&solution.held))
                .then(|| self.thinned(2000))
                .flatten();
            for data in few.iter().map(|(data, _)| data).chain([self.data]) {
                let table = representative(model, data, is_weighted);
                self.start_evenly(&table, known, &mut solution.values)?;
                if (0..known.len())
                    .all(|i| known[i] || model.parameters[i].transform.can_start(solution.values[i]))
                {
                    break;
                }
            }
            is_exact = model.root.mixtures().is_empty()
                && (0..model.modelled).all(|c| self.data.layout.is_exact(c))
                && model.constraints.is_empty()
                && self.request.goal == Goal::Likelihood;
        }
        for i in (0..known.len())
            .filter(|&i| !known[i] && !model.parameters[i].transform.can_start(solution.values[i]))
            .collect::<Vec<_>>()
        {
            let (parameter, limit) = (&model.parameters[i], solution.values[i]);
            // Only for complete data does a start at a limit prove that the maximum is there.
            if is_exact
                && !limit.is_nan()
                && parameter.transform.is_relative()
                && model.root.leaves().iter().all(|leaf| leaf.truncation == [None, None])
            {
                solution.held[i] = true;
                solution.limits.push((i, limit));
            } else {
                solution.values[i] = self.fallback(i);
            }
        }
        if !solution.limits.is_empty() && !self.value(&solution.values)?.is_finite() {
            model.check_finite(self.data)?;
            let mut inside = solution.clone();
            for (i, _) in std::mem::take(&mut inside.limits) {
                (inside.values[i], inside.held[i]) = (self.fallback(i), false);
            }
            return self.maximize_from(inside, 12);
        }
        // Where the steps read the rows, most of the way can be covered on a few of them.
        let is_costly = self.data.len() > 30_000
            && self.plan(&solution.held).tape_unless_stopped(model, self.control)?.reads_rows(Tier::Step);
        if let Some((data, setting)) = is_costly
            .then(|| self.thinned(self.data.len() / 20))
            .flatten()
            .filter(|_| self.request.start.contains(&None))
        {
            let warm = Problem { data: &data, setting, ..self.clone() }.maximize_from(solution.clone(), 1)?;
            if warm.is_regular() && warm.limits == solution.limits {
                let found = self.maximize_from(Solution { values: warm.values, ..solution.clone() }, 12)?;
                if found.is_regular() {
                    return Ok(found);
                }
            }
        }
        self.maximize_from(solution, 12)
    }

    /// A start for a parameter that the data gave none.
    pub(super) fn fallback(&self, i: usize) -> f64 {
        let parameter = &self.model.parameters[i];
        let guess: f64 = match parameter.transform {
            Transform::Linear => 0.0,
            Transform::Log => 1.0,
            Transform::Reciprocal => 10.0,
            Transform::Logit | Transform::Share => 0.5,
        };
        guess.clamp(parameter.lower, parameter.upper)
    }

    /// After a start with no value: blames the data if they are at fault, and else tries broader starts.
    fn recover(&self, failed: Solution, known: &[bool]) -> Result<Solution> {
        let model = self.model;
        model.check_finite(self.data)?;
        let scaled = |factor: f64| {
            let mut values = failed.values.clone();
            for (i, parameter) in model.parameters.iter().enumerate().filter(|(i, _)| !failed.held[*i]) {
                let is_correlation = (parameter.lower, parameter.upper) == (-1.0, 1.0) && !known[i];
                let factor =
                    if parameter.transform == Transform::Log { factor } else { f64::from(!is_correlation) };
                values[i] = (values[i] * factor).clamp(parameter.lower, parameter.upper);
            }
            values
        };
        for factor in [1.0, 30.0, 0.03, 1e6, 1e-6].into_iter().filter(|_| failed.held.contains(&false)) {
            let found = self.maximize_from(Solution { values: scaled(factor), ..failed.clone() }, 12)?;
            if !found.loglik.is_nan() {
                return Ok(found);
            }
        }
        if let Some(found) = self.clear_thresholds(&failed, known)? {
            return Ok(found);
        }
        for group in &self.data.groups {
            model.check_arguments(&failed.values, group).map_err(|error| {
                match failed.held.contains(&false) {
                    true => Error::Model(format!(
                        "at the start ({}), {error}; pass start= with values that are valid",
                        model.describe(&failed.values)
                    )),
                    false => error,
                }
            })?;
        }
        let thresholds = self.thresholds(&failed);
        if !thresholds.is_empty()
            && self.is_in_support(&failed.values)?
            && !self.value(&failed.values)?.is_finite()
        {
            refuse!(
                Fit(NoConvergence),
                "no convergence: some rows have no probability at the start ({}); pass start= with values of {} that leave every row possible",
                model.describe(&failed.values),
                model.names(thresholds)
            );
        }
        // A value at the very end of the support has a finite density for one shape alone.
        model.check_possible(&scaled(0.9), self.data)?;
        refuse!(
            Fit(NoConvergence),
            "no convergence: the likelihood or its derivatives are not finite at the start ({}); pass start= with other values",
            model.describe(&failed.values)
        )
    }
}
