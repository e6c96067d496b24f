//! Binds a model's names to expressions.

use super::expression::evaluate_with;
use super::gaps::Gaps;
use super::poles::AtPoles;
use crate::data::{Censoring, Field};
use crate::expr::{Expr, Graph, Tier};
use crate::family::{Domain, Smoothing};
use crate::model::resolved::Step;
use crate::model::{Arg, Leaf, Mixture, Model, Part, Weight};

/// A window may lie no further into a tail. The log-density cancels against the log of the window's
/// probability, and only rounding would be left.
const LEAST_LOG_TRUNCATION: f64 = -1e8;
const TRUNCATION_RULE: &str = "positive, with a log above -1e8";
/// The share of itself by which a negative yield may be too deep.
const DIP_ROUNDING: f64 = 1e-9;

/// What a model's constants, parameters and columns stand for.
#[derive(Clone)]
pub struct Scope<'g> {
    pub graph: &'g Graph,
    pub constants: Vec<Expr<'g>>,
    pub params: Vec<Expr<'g>>,
    /// Each column's value; for a censored one, its only or its lower limit.
    pub columns: Vec<Expr<'g>>,
    /// The upper limits of columns that are known to an interval.
    pub uppers: Vec<Expr<'g>>,
    /// How each modelled column is observed.
    pub kinds: Vec<Censoring>,
    /// Set where derivatives will be taken, so that formulas keep them finite.
    pub differentiable: bool,
    /// Set where a result that is not finite gets a second look, so that formulas may take short
    /// cuts that fail in that way.
    pub trusting: bool,
    /// Set where each row's interval must keep its digits under derivatives too, whatever that costs.
    pub painstaking: bool,
    /// Set where a modelled column may be NaN, for a missing value.
    pub gaps: Option<Gaps>,
    pub smoothing: Option<Smoothing<'g>>,
    /// The columns of which no table has exact values.
    pub never_exact: Vec<usize>,
}

impl<'g> Scope<'g> {
    /// Takes the constants and then the parameters as the next inputs of the constant tier, and the
    /// columns from table 0.
    pub fn new(graph: &'g Graph, model: &Model) -> Self {
        let constants = graph.inputs(Tier::Constant, model.constants.len());
        Self::with(graph, model, constants, graph.inputs(Tier::Constant, model.parameters.len()))
    }

    pub fn with(graph: &'g Graph, model: &Model, constants: Vec<Expr<'g>>, params: Vec<Expr<'g>>) -> Self {
        let columns = vec![graph.number(0.0); model.columns.len()];
        Self { columns, ..Self::bare(graph, constants, params) }
            .on(0, &vec![Censoring::Exact; model.modelled])
    }

    /// A scope with no columns.
    pub fn bare(graph: &'g Graph, constants: Vec<Expr<'g>>, params: Vec<Expr<'g>>) -> Self {
        Self {
            graph,
            constants,
            params,
            columns: vec![],
            uppers: vec![],
            kinds: vec![],
            differentiable: false,
            trusting: false,
            painstaking: false,
            gaps: None,
            smoothing: None,
            never_exact: vec![],
        }
    }

    /// Its like in the graph of a primitive's own tape. The constants and then the parameters are the next
    /// inputs of `tier`, and the columns are exact and 0.
    pub(crate) fn inner<'h>(&self, graph: &'h Graph, tier: Tier) -> Scope<'h> {
        let [constants, params] =
            [&self.constants, &self.params].map(|outer| graph.inputs(tier, outer.len()));
        let (columns, kinds) =
            (vec![graph.number(0.0); self.columns.len()], vec![Censoring::Exact; self.kinds.len()]);
        Scope { columns, kinds, ..Scope::bare(graph, constants, params) }
    }

    /// The same, with the columns of another table.
    pub fn on(&self, table: usize, kinds: &[Censoring]) -> Self {
        Self {
            columns: (0..self.columns.len()).map(|c| self.field(table, Field::Value(c))).collect(),
            uppers: (0..kinds.len()).map(|c| self.field(table, Field::Upper(c))).collect(),
            kinds: kinds.to_vec(),
            ..self.clone()
        }
    }

    pub fn number(&self, value: f64) -> Expr<'g> {
        self.graph.number(value)
    }

    /// What a step that reads no other stands for.
    pub(crate) fn input(&self, step: Step) -> Expr<'g> {
        match step {
            Step::Constant(i) => self.constants[i as usize],
            Step::Param(i) => self.params[i as usize],
            Step::Column(i) => self.columns[i as usize],
            _ => unreachable!("only a density has an x"),
        }
    }

    pub fn eval(&self, arg: &Arg) -> Expr<'g> {
        let care = match (self.trusting, self.differentiable) {
            (true, _) => AtPoles::Unchecked,
            (false, false) => AtPoles::Values,
            (false, true) => AtPoles::Derivatives,
        };
        evaluate_with(&arg.0, |step| self.input(step), care)
    }

    pub fn args(&self, args: &[Arg]) -> Vec<Expr<'g>> {
        args.iter().map(|arg| self.eval(arg)).collect()
    }

    /// What the given ones among some weights leave for the others.
    pub fn remainder(&self, weights: &[Weight]) -> Expr<'g> {
        weights
            .iter()
            .filter_map(Weight::given)
            .fold(self.number(1.0), |rest, weight| rest - self.eval(weight))
    }

    /// A mixture's weights, or its yields.
    pub fn amounts(&self, mixture: &Mixture) -> Vec<Expr<'g>> {
        let amount = |weight: &Weight| match weight {
            Weight::Given(arg) => self.eval(arg),
            Weight::Share(index) => self.params[*index],
            Weight::Rest => self.remainder(&mixture.weights).max(0.0),
        };
        mixture.weights.iter().map(amount).collect()
    }

    pub fn total(&self, mixture: &Mixture) -> Expr<'g> {
        self.amounts(mixture).into_iter().fold(self.number(0.0), |total, amount| total + amount)
    }

    /// Each component's share of the rows.
    pub fn shares(&self, mixture: &Mixture) -> Vec<Expr<'g>> {
        let scale = if mixture.extended { self.total(mixture) } else { self.number(1.0) };
        self.amounts(mixture).into_iter().map(|amount| amount / scale).collect()
    }

    /// The conditions on a part's arguments that could not be checked when the model was made.
    pub fn conditions(&self, root: &Part) -> Vec<Condition<'g>> {
        let mut all = Vec::new();
        root.walk(&mut |part| {
            let column = part.columns()[0];
            let mut require = |what: String, value: Expr<'g>, holds: Expr<'g>, rule: &'static str| {
                all.push(Condition { column, what, value, holds, rule });
            };
            let mut in_domain = |what: String, arg: &Arg, domain: Domain| {
                if !(arg.is_constant() || self.trusting && domain == Domain::Real && self.eval(arg).varies())
                {
                    require(what, self.eval(arg), domain.holds(self.eval(arg)), domain.rule());
                }
            };
            match part {
                Part::Leaf(leaf) => {
                    let title = crate::model::spec::display::title(leaf.family.name());
                    for (argument, arg) in leaf.family.arguments().iter().zip(&leaf.args) {
                        in_domain(format!("{title}'s {}", argument.name), arg, argument.domain);
                    }
                    for limit in leaf.truncation.iter().flatten() {
                        in_domain("a limit of truncate".into(), limit, Domain::Real);
                    }
                    self.leaf_conditions(leaf, title, &mut require);
                }
                Part::Gaussian(gaussian) => {
                    gaussian
                        .mu
                        .iter()
                        .for_each(|arg| in_domain("MultivariateNormal's mean".into(), arg, Domain::Real));
                    gaussian.sigma.iter().for_each(|arg| {
                        in_domain("MultivariateNormal's sigma".into(), arg, Domain::Positive)
                    });
                    let least = self.least_pivot(gaussian);
                    require(
                        "the least pivot of MultivariateNormal's correlations".into(),
                        least,
                        Domain::Positive.holds(least),
                        "positive",
                    );
                }
                Part::Mixture(mixture) => {
                    for limit in mixture.truncation.iter().flatten() {
                        in_domain("a limit of truncate".into(), limit, Domain::Real);
                    }
                    if mixture.is_selected() {
                        let log = self.log_selected(mixture);
                        let holds = log.within(LEAST_LOG_TRUNCATION, f64::MAX);
                        require(
                            "the probability of a Mixture's window".into(),
                            log.exp(),
                            holds,
                            TRUNCATION_RULE,
                        );
                    }
                    for (k, amount) in self.amounts(mixture).into_iter().enumerate() {
                        if mixture.dips.contains(&k) {
                            let headroom = self.headroom_of_dip(mixture, k);
                            let holds = (amount.abs() * -DIP_ROUNDING).le(headroom);
                            let what = "a negative yield, less the lowest that keeps the density positive,";
                            require(what.into(), headroom, holds, Domain::NonNegative.rule());
                            continue;
                        }
                        require(
                            "a Mixture's weight or yield".into(),
                            amount,
                            Domain::NonNegative.holds(amount),
                            Domain::NonNegative.rule(),
                        );
                    }
                    let total = self.total(mixture);
                    let (holds, rule) = match mixture.extended {
                        true => (Domain::Positive.holds(total), "positive"),
                        false => (total.within(1.0 - 1e-9, 1.0 + 1e-9), "1"),
                    };
                    require("the sum of a Mixture's weights or yields".into(), total, holds, rule);
                }
                Part::Joint(_) => {}
            }
        });
        all
    }

    fn leaf_conditions(
        &self,
        leaf: &Leaf,
        title: &str,
        require: &mut impl FnMut(String, Expr<'g>, Expr<'g>, &'static str),
    ) {
        if let [Some(low), Some(high)] = leaf.family.jumps()
            && !leaf.args.iter().all(Arg::is_constant)
        {
            let width = self.eval(&leaf.args[high]) - self.eval(&leaf.args[low]);
            require(
                format!("{title}'s high less its low"),
                width,
                Domain::Positive.holds(width),
                Domain::Positive.rule(),
            );
        }
        if let crate::model::resolved::Shape::Density(density) = &leaf.family {
            let log = density.log_normaliser(&self.args(&leaf.args));
            let rule =
                "finite: the shape must be integrable, and not NaN, on its support, with no power above 1e9";
            require("the log of a Density's integral".into(), log, Domain::Real.holds(log), rule);
        }
        // Free shares take up whatever the others leave.
        if leaf.categorical().is_some_and(|(_, weights)| weights.iter().all(|own| own.share().is_none())) {
            let total = self.args(&leaf.args).into_iter().fold(self.number(0.0), |total, p| total + p);
            require(
                format!("the sum of {title}'s probabilities"),
                total,
                total.within(1.0 - 1e-9, 1.0 + 1e-9),
                "1",
            );
        }
        if leaf.truncation != [None, None] {
            let log = self.log_truncation(leaf);
            let holds = log.within(LEAST_LOG_TRUNCATION, f64::MAX);
            require(format!("the probability of {title}'s window"), log.exp(), holds, TRUNCATION_RULE);
        }
    }

    /// True where all the conditions hold.
    pub fn valid(&self, root: &Part) -> Expr<'g> {
        let mut conditions = self.conditions(root);
        conditions.sort_by_key(|condition| (condition.holds.varies(), condition.holds.tier()));
        conditions.into_iter().fold(self.number(1.0), |all, condition| all.and(condition.holds)).frozen()
    }
}

/// A rule for a value in a model, in the words of the message that reports its breach.
pub struct Condition<'g> {
    pub column: usize,
    pub what: String,
    pub value: Expr<'g>,
    pub holds: Expr<'g>,
    pub rule: &'static str,
}
