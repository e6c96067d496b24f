//! Checks what the user wrote, and resolves its names.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::density::Density;
use super::formula::Node;
use super::law::{Slot, gaussian_names, part_prefix, path, tighter, weight_name};
use super::structure::{Definition, Shape, Step};
use super::{
    Arg, Chart, Component, Constraint, Formula, Gaussian, Law, Leaf, Measured, Mixture, Model, Param,
    Parameter, Part, Weight,
};
use super::{cache, ufunc};
use crate::error::{Result, show};
use crate::family::{self, Domain, Irregular};
use crate::real::Real;
use crate::refuse;

/// The most columns, components and free parameters in one model.
const MAX_PARTS: usize = 2000;
/// The most columns under one multivariate normal.
const MAX_GAUSSIAN: usize = 60;

const ONE_COLUMN: &str =
    "only a distribution of one column can be truncated, not a Model or a MultivariateNormal";
const KNOWN_LIMITS: &str = "the limits of truncate cannot be fitted; they must be numbers or columns";

/// Where a law stands.
#[derive(Clone, Copy)]
struct Site<'a> {
    prefix: &'a str,
    columns: &'a [usize],
    window: [&'a Option<Formula>; 2],
    in_mixture: bool,
}

#[derive(Default)]
struct Resolver {
    constants: Vec<f64>,
    parameters: Vec<Parameter>,
    declared: Vec<Param>,
    by_name: FxHashMap<String, usize>,
    columns: Vec<String>,
    /// For each modelled column, whether its law has been passed, so that `col` may name it.
    passed: Vec<bool>,
    parts: usize,
    extended: bool,
    /// The parameters that are given yields or weights.
    amounts: Vec<usize>,
}

impl Model {
    pub fn new(law: Law) -> Result<Self> {
        Self::define(Definition::of(law))
    }

    pub fn define(definition: Definition) -> Result<Self> {
        let law = &definition.law;
        law.check_depth(0)?;
        let columns = match (law.column_names(), law.width()) {
            (Some(names), _) if names.is_empty() => refuse!(Model, "a Model needs at least one column"),
            (Some(names), _) if names.contains(&String::new()) => refuse!(Model, "a column's name is empty"),
            (Some(names), _) => names,
            (None, Some(1)) => vec![String::new()],
            (None, Some(width)) => (0..width).map(|i| format!("x{i}")).collect(),
            (None, None) => refuse!(Model, "name its columns: Model({{('a', 'b'): MultivariateNormal()}})"),
        };
        let modelled = columns.len();
        if modelled > MAX_PARTS {
            refuse!(Model, "the model has {modelled} columns; the limit is {MAX_PARTS}");
        }
        let mut this = Resolver { columns, passed: vec![false; modelled], ..Resolver::default() };
        let all: Vec<usize> = (0..modelled).collect();
        let site = Site { prefix: "", columns: &all, window: [&None, &None], in_mixture: false };
        let mut root = this.part(law, site)?;
        let constraints =
            definition.constraints.iter().map(|(name, law)| this.constraint(name, law, &definition));
        let constraints = constraints.collect::<Result<Vec<_>>>()?;
        let edges = definition.range.map_or([f64::INFINITY; 2], |range| range.map(|edge| edge.0));
        let range = edges.map(|edge| edge.is_finite().then(|| Arg(smallvec![this.constant(edge)])));
        this.settle_dips(&mut root);
        this.settle_bounds()?;
        let Resolver { constants, parameters, columns, .. } = this;
        let charts: Vec<Chart> = parameters.iter().map(|parameter| parameter.chart).collect();
        let key = cache::transcribe((&root, &constraints, &range, charts, constants.len(), columns.len()));
        let mut model =
            Self { definition, root, constraints, range, constants, parameters, columns, modelled, key };
        model.imply_bounds();
        Ok(model)
    }

    /// Resolves an expression of this model's parameters, and returns it with the constants it needs.
    pub fn resolve(parameters: &[String], formula: &Formula) -> Result<(Arg, Vec<f64>)> {
        let mut this = Resolver::default();
        for name in parameters {
            this.param(&Param::named(name.clone()))?;
        }
        let arg = this.formula(formula, false)?;
        match (this.parameters.get(parameters.len()), this.columns.first()) {
            (Some(extra), _) => {
                refuse!(Model, "the fit has no parameter '{}'; it has {}", extra.name, parameters.join(", "))
            }
            (_, Some(column)) => {
                refuse!(Model, "the expression uses col('{column}'); it may use only parameters")
            }
            _ => Ok((arg, this.constants)),
        }
    }
}

impl Resolver {
    fn constant(&mut self, value: f64) -> Step {
        self.constants.push(value);
        Step::Constant(self.constants.len() as u32 - 1)
    }

    fn param(&mut self, param: &Param) -> Result<usize> {
        let index = *self.by_name.entry(param.name.clone()).or_insert(self.parameters.len());
        if index == MAX_PARTS {
            refuse!(Model, "the model has too many free parameters; the limit is {MAX_PARTS}");
        }
        if index == self.parameters.len() {
            let (lower, upper) = (f64::NEG_INFINITY, f64::INFINITY);
            self.parameters.push(Parameter {
                name: param.name.clone(),
                chart: Chart::Linear,
                start: None,
                lower,
                upper,
                uses: 0,
            });
            self.declared.push(Param::named(String::new()));
        }
        let known = &mut self.declared[index];
        let settings = [
            (&mut known.start, param.start),
            (&mut known.lower, param.lower),
            (&mut known.upper, param.upper),
        ];
        for ((known, new), what) in settings.into_iter().zip(["start", "lower", "upper"]) {
            if let Some((a, b)) = known.zip(new).filter(|(a, b)| a.0 != b.0) {
                refuse!(
                    Model,
                    "parameter '{}' is given both {what}={} and {what}={}",
                    param.name,
                    show(a.0),
                    show(b.0)
                );
            }
            *known = known.or(new);
        }
        self.parameters[index].uses += 1;
        Ok(index)
    }

    /// Holds each yield or weight at 0 or above, unless it was given a negative `lower`. A yield may also have
    /// that through a factor, as a signal strength is.
    fn settle_dips(&mut self, root: &mut Part) {
        let is_signed = |i: usize| self.declared[i].lower.is_some_and(|lower| lower.0 < 0.0);
        let mut freed = Vec::new();
        let factors = if let Part::Joint(parts) = root { parts } else { std::slice::from_mut(root) };
        for factor in factors {
            let Part::Mixture(Mixture { weights, dips, extended, window: [None, None], .. }) = factor else {
                continue;
            };
            for (k, weight) in weights.iter().enumerate() {
                let Weight::Given(arg) = weight else { continue };
                let may_be_negative =
                    arg.as_param().is_some() || *extended && !arg.crossable(Domain::NonNegative).is_empty();
                if may_be_negative && arg.params().any(is_signed) && !dips.contains(&k) {
                    dips.push(k);
                    freed.extend(arg.as_param());
                }
            }
        }
        for &i in self.amounts.iter().filter(|i| !freed.contains(i)) {
            self.parameters[i].lower = self.parameters[i].lower.max(0.0);
        }
    }

    /// Narrows each parameter's range by the user's bounds.
    fn settle_bounds(&mut self) -> Result<()> {
        for (parameter, declared) in self.parameters.iter_mut().zip(&self.declared) {
            parameter.lower = declared.lower.map_or(parameter.lower, |bound| bound.0.max(parameter.lower));
            parameter.upper = declared.upper.map_or(parameter.upper, |bound| bound.0.min(parameter.upper));
            parameter.start = declared.start.map(|start| start.0);
            if parameter.chart == Chart::Share && parameter.uses > 1 {
                refuse!(
                    Model,
                    "'{}' is a free weight and cannot stand elsewhere; give it in weights=",
                    parameter.name
                );
            }
            if (declared.start, declared.lower, declared.upper) != (None, None, None) {
                let (lower, upper) = (Some(Real(parameter.lower)), Some(Real(parameter.upper)));
                Param { name: parameter.name.clone(), start: declared.start, lower, upper }.check()?;
            }
        }
        Ok(())
    }

    fn column(&mut self, name: &str) -> Result<Step> {
        let index = self.columns.iter().position(|known| known == name).unwrap_or(self.columns.len());
        if name.is_empty() {
            refuse!(Model, "a column's name is empty");
        } else if self.passed.get(index) == Some(&false) {
            refuse!(
                Model,
                "col('{name}') is used before that column's own distribution; a column may depend only on earlier ones"
            );
        } else if index == self.columns.len() {
            self.columns.push(name.into());
        }
        Ok(Step::Column(index as u32))
    }

    fn formula(&mut self, formula: &Formula, has_x: bool) -> Result<Arg> {
        formula.check()?;
        let number = |at: u32| if let Node::Number(x) = formula.0[at as usize] { x.0 } else { f64::NAN };
        let step = |node: &Node| {
            Ok(match node {
                Node::Number(x) => self.constant(x.0),
                Node::Param(param) => Step::Param(self.param(param)? as u32),
                Node::Column(name) => self.column(name)?,
                Node::X if has_x => Step::X,
                Node::X => refuse!(Model, "a Density's x is used outside that Density"),
                Node::Apply(name, args)
                    if name == "power" && number(args[1]).fract() == 0.0 && number(args[1]).abs() <= 64.0 =>
                {
                    Step::Power(args[0], number(args[1]) as i32)
                }
                Node::Apply(name, args) => {
                    let index = ufunc::find(name).expect("the formula was checked") as u8;
                    Step::Apply(index, std::array::from_fn(|k| args.get(k).copied().unwrap_or(0)))
                }
            })
        };
        formula.0.iter().map(step).collect::<Result<_>>().map(Arg)
    }

    /// An argument. If it is a bare parameter, that takes on the argument's chart and range.
    fn slot(
        &mut self,
        slot: &Slot,
        name: impl FnOnce() -> String,
        chart: Chart,
        [lower, upper]: [f64; 2],
    ) -> Result<Arg> {
        let arg = match slot {
            Some(formula) => self.formula(formula, false)?,
            None => Arg(smallvec![Step::Param(self.param(&Param::named(name()))? as u32)]),
        };
        if let Some(parameter) = arg.as_param().map(|index| &mut self.parameters[index]) {
            if parameter.chart == Chart::Linear && (parameter.lower < lower || chart == Chart::Share) {
                parameter.chart = chart;
            }
            (parameter.lower, parameter.upper) = (parameter.lower.max(lower), parameter.upper.min(upper));
        }
        Ok(arg)
    }

    fn argument(
        &mut self,
        slot: &Slot,
        name: impl FnOnce() -> String,
        domain: Domain,
        what: impl Fn() -> String,
    ) -> Result<Arg> {
        if let Some(value) = slot.as_ref().and_then(Formula::as_number).filter(|&value| !domain.admits(value))
        {
            refuse!(Model, "{} is {}; it must be {}", what(), show(value), domain.rule());
        }
        let (chart, range) = match domain {
            Domain::Count if slot.as_ref().is_none_or(Formula::has_params) => {
                refuse!(Model, "{} cannot be fitted; give it a number or a column", what())
            }
            Domain::Real | Domain::Count => (Chart::Linear, [f64::NEG_INFINITY, f64::INFINITY]),
            Domain::Positive | Domain::NonNegative => (Chart::Log, [0.0, f64::INFINITY]),
            Domain::PositiveOrInfinite => (Chart::Reciprocal, [0.0, f64::INFINITY]),
            Domain::Probability => (Chart::Logit, [0.0, 1.0]),
        };
        self.slot(slot, name, chart, range)
    }

    fn part(&mut self, law: &Law, site: Site) -> Result<Part> {
        self.parts += 1;
        if self.parts > 2 * MAX_PARTS {
            refuse!(Model, "the model has too many columns and components; the limit is {}", 2 * MAX_PARTS);
        }
        if let Some(width) = law.width().filter(|&width| width != site.columns.len()) {
            refuse!(
                Model,
                "a distribution of {width} column(s) stands where one of {} is needed",
                site.columns.len()
            );
        }
        let part = match law {
            Law::Family { name, args } => self.family(name, args, site)?,
            Law::Density { logpdf, support } => {
                let [low, high] = support.map(|end| end.0);
                if !(low < high) {
                    refuse!(
                        Model,
                        "Density's support is ({}, {}); its low end must be less than its high end",
                        show(low),
                        show(high)
                    );
                }
                let ends = [low, high].map(|end| Arg(smallvec![self.constant(end)]));
                let (density, inputs) = Density::new(
                    self.formula(logpdf, true)?,
                    [low.is_finite(), high.is_finite()],
                    logpdf.may_vanish(),
                )?;
                self.leaf(Shape::Density(Arc::new(density)), ends.into_iter().chain(inputs).collect(), site)?
            }
            Law::Truncated { law, low, high } => {
                let (low, high) = (
                    tighter(low.clone(), site.window[0], "maximum")?,
                    tighter(high.clone(), site.window[1], "minimum")?,
                );
                self.part(law, Site { window: [&low, &high], ..site })?
            }
            Law::Selected { law, low, high } => {
                let low = tighter(low.clone(), site.window[0], "maximum")?;
                self.selected(law, [low, tighter(high.clone(), site.window[1], "minimum")?], site)?
            }
            Law::Mixture { components, extended } => self.mixture(components, *extended, site)?,
            _ if site.window != [&None, &None] => {
                refuse!(Model, "{ONE_COLUMN}")
            }
            Law::MultivariateNormal { mu, sigma, corr } => self.gaussian([mu, sigma, corr], site)?,
            Law::Joint(parts) => self.joint(parts, site)?,
        };
        site.columns.iter().for_each(|&column| self.passed[column] = true);
        Ok(part)
    }

    fn family(&mut self, name: &str, slots: &[Slot], site: Site) -> Result<Part> {
        let Some(family) = family::find(name).filter(|family| family.arguments().len() == slots.len()) else {
            refuse!(Model, "there is no family {name} of {} arguments", slots.len());
        };
        let args = family.arguments().iter().zip(slots).map(|(argument, slot)| {
            let what = || format!("{}'s {}", super::display::title(name), argument.name);
            self.argument(slot, || path(site.prefix, argument.name), argument.domain, what)
        });
        let args = args.collect::<Result<_>>()?;
        if let (Some(Irregular::Edges), [Some(low), Some(high)]) = (family.irregularity(), slots)
            && let Some((low, high)) = low.as_number().zip(high.as_number())
            && !Domain::Positive.admits(high - low)
        {
            refuse!(
                Model,
                "{name}'s low is {} and its high is {}; low must be less, by a finite amount",
                show(low),
                show(high)
            );
        }
        self.leaf(Shape::Family(family), args, site)
    }

    fn leaf(&mut self, family: Shape, args: Vec<Arg>, site: Site) -> Result<Part> {
        if site.window.into_iter().flatten().any(Formula::has_params) {
            refuse!(Model, "{KNOWN_LIMITS}");
        }
        let number =
            |k: usize, open: f64| site.window[k].as_ref().and_then(Formula::as_number).unwrap_or(open);
        let (low, high) = (number(0, f64::MIN), number(1, f64::MAX));
        if !(if family.is_discrete() { low.ceil() <= high } else { low < high }) {
            refuse!(
                Model,
                "the window of truncate runs from {} to {}, and holds no values",
                show(low),
                show(high)
            );
        }
        let mut window = [None, None];
        for (arg, limit) in window.iter_mut().zip(site.window) {
            *arg = limit.as_ref().map(|limit| self.formula(limit, false)).transpose()?;
        }
        Ok(Part::Leaf(Leaf { column: site.columns[0], family, args, window }))
    }

    /// A mixture whose rows are selected by `limits`.
    fn selected(&mut self, law: &Law, limits: [Option<Formula>; 2], site: Site) -> Result<Part> {
        if limits.iter().flatten().any(Formula::has_params) {
            refuse!(Model, "{KNOWN_LIMITS}");
        }
        let (mut part, mut is_table) = (self.part(law, Site { window: [&None, &None], ..site })?, false);
        part.walk(&mut |part| is_table |= matches!(part, Part::Joint(_) | Part::Gaussian(_)));
        let (Part::Mixture(mixture @ Mixture { extended: false, .. }), false) = (&mut part, is_table) else {
            refuse!(Model, "{ONE_COLUMN}")
        };
        if !mixture.dips.is_empty() {
            refuse!(Model, "a Mixture with a negative weight cannot have limits that differ by row");
        }
        self.passed[site.columns[0]] = false;
        for (arg, limit) in mixture.window.iter_mut().zip(&limits) {
            *arg = limit.as_ref().map(|limit| self.formula(limit, false)).transpose()?;
        }
        Ok(part)
    }

    fn joint(&mut self, parts: &[(Vec<String>, Law)], site: Site) -> Result<Part> {
        let mut resolved = Vec::new();
        for (names, law) in parts {
            let mut columns = Vec::new();
            for name in names {
                match site.columns.iter().find(|&&column| self.columns[column] == *name) {
                    Some(column) if !self.passed[*column] && !columns.contains(column) => {
                        columns.push(*column)
                    }
                    Some(_) => refuse!(Model, "column '{name}' is modelled twice"),
                    None => refuse!(
                        Model,
                        "a mixture's components must model the same columns, and only some model '{name}'"
                    ),
                }
            }
            if columns.is_empty() || law.column_names().is_some() {
                refuse!(
                    Model,
                    "a Model's entries must each name a column and give it a distribution, not another Model"
                );
            }
            resolved.push(self.part(
                law,
                Site { prefix: &part_prefix(site.prefix, names, law), columns: &columns, ..site },
            )?);
        }
        Ok(Part::Joint(resolved))
    }

    fn gaussian(&mut self, slots: [&Vec<Slot>; 3], site: Site) -> Result<Part> {
        if site.columns.len() > MAX_GAUSSIAN {
            refuse!(
                Model,
                "a MultivariateNormal has {} columns; the limit is {MAX_GAUSSIAN}",
                site.columns.len()
            );
        }
        let columns: Vec<String> = site.columns.iter().map(|&column| self.columns[column].clone()).collect();
        let mut args = [Vec::new(), Vec::new(), Vec::new()];
        for (k, names) in gaussian_names(site.prefix, &columns).into_iter().enumerate() {
            if !slots[k].is_empty() && slots[k].len() != names.len() {
                refuse!(
                    Model,
                    "MultivariateNormal's mean and cov do not match its {} columns",
                    columns.len()
                );
            }
            for (i, name) in names.into_iter().enumerate() {
                let (slot, what) =
                    (slots[k].get(i).unwrap_or(&None), || format!("MultivariateNormal's {name}"));
                args[k].push(match k {
                    2 => self.slot(slot, || name.clone(), Chart::Linear, [-1.0, 1.0])?,
                    _ => self.argument(slot, || name.clone(), [Domain::Real, Domain::Positive][k], what)?,
                });
            }
        }
        let corr: Option<Vec<f64>> = slots[2].iter().map(|slot| slot.as_ref()?.as_number()).collect();
        if corr.is_some_and(|corr| !corr.is_empty() && !super::gaussian::is_correlation(&corr, columns.len()))
        {
            refuse!(Model, "MultivariateNormal's cov is not positive definite");
        }
        let [mu, sigma, corr] = args;
        Ok(Part::Gaussian(Gaussian { columns: site.columns.to_vec(), mu, sigma, corr }))
    }

    fn mixture(&mut self, components: &[Component], extended: bool, site: Site) -> Result<Part> {
        if components.len() < if extended { 1 } else { 2 } {
            refuse!(Model, "a Mixture needs at least two components, or one if it is extended");
        }
        if extended && (site.in_mixture || std::mem::replace(&mut self.extended, true)) {
            refuse!(
                Model,
                "an extended Mixture sets the number of rows, so a model may have only one, and not inside another mixture"
            );
        }
        let left_out = components.iter().filter(|component| component.weight.is_none()).count();
        let (mut parts, mut weights, mut total) = (Vec::new(), Vec::new(), 0.0);
        for Component { name, law, weight } in components {
            site.columns.iter().for_each(|&column| self.passed[column] = false);
            if law.column_names().is_some() != components[0].law.column_names().is_some() {
                refuse!(Model, "a Mixture's components must be all Models or all distributions");
            }
            let passed = self.passed.clone();
            parts.push(self.part(law, Site { prefix: &path(site.prefix, name), in_mixture: true, ..site })?);
            self.passed = passed;
            let own = weight_name(site.prefix, name, extended);
            let (domain, top) =
                if extended { (Domain::NonNegative, f64::INFINITY) } else { (Domain::Probability, 1.0) };
            if let Some(value) = weight.as_ref().and_then(Formula::as_number) {
                total += value;
                if !domain.admits(value) {
                    refuse!(Model, "'{own}' is {}; it must be {}", show(value), domain.rule());
                }
            }
            if extended && weight.as_ref().is_some_and(Formula::has_columns) {
                refuse!(Model, "'{own}' depends on a column; a yield belongs to the whole data set");
            }
            weights.push(match weight {
                None if !extended && left_out == 1 => Weight::Rest,
                None if !extended => {
                    Weight::Share(self.slot(weight, || own, Chart::Share, [0.0, 1.0])?.params().sum())
                }
                _ => {
                    let arg = self.slot(weight, || own, Chart::Linear, [f64::NEG_INFINITY, top])?;
                    self.amounts.extend(arg.as_param());
                    Weight::Given(arg)
                }
            });
        }
        let all_numbers = components.iter().all(|c| c.weight.as_ref().and_then(Formula::as_number).is_some());
        let is_dip = |&k: &usize| components[k].weight.as_ref().is_some_and(Formula::is_fixed_dip);
        let dips: Vec<usize> = (0..components.len()).filter(is_dip).collect();
        if !extended && dips.is_empty() && (total > 1.0 + 1e-9 || all_numbers && total < 1.0 - 1e-9) {
            refuse!(Model, "a Mixture's weights add up to {}; they must add up to 1", show(total));
        }
        let mixture = Part::Mixture(Mixture { parts, weights, extended, window: [None, None], dips });
        let leaves = mixture.leaves();
        let is_discrete =
            |column| leaves.iter().filter(|leaf| leaf.column == column && leaf.family.is_discrete()).count();
        let mut gaussian = false;
        mixture.walk(&mut |part| gaussian |= matches!(part, Part::Gaussian(_)));
        let all = |column| {
            leaves.iter().filter(|leaf| leaf.column == column).count()
                + usize::from(gaussian && site.columns.len() == 1)
        };
        if site.columns.iter().any(|&column| is_discrete(column) > 0 && is_discrete(column) < all(column)) {
            refuse!(
                Model,
                "a Mixture cannot join discrete and continuous components: masses and densities do not add"
            );
        }
        Ok(mixture)
    }

    fn constraint(&mut self, measured: &Measured, law: &Law, definition: &Definition) -> Result<Constraint> {
        let (names, label) = (measured.names(), measured.label());
        let mut of = Vec::new();
        for (k, name) in names.iter().enumerate() {
            let fixed = definition.fixed.iter().find(|(fixed, _)| fixed == name);
            of.push(Arg(smallvec![match (self.by_name.get(name), fixed) {
                _ if names[..k].contains(name) => refuse!(Model, "a constraint names '{name}' twice"),
                (Some(&index), _) => Step::Param(index as u32),
                (None, Some((_, value))) => self.constant(value.0),
                (None, None) =>
                    refuse!(Model, "constraints names '{name}', which is not a parameter of the model"),
            }]));
        }
        let is_fixed = |law: &Model| law.parameters.is_empty() && law.columns.len() == law.modelled;
        let Some(law) = Model::new(law.clone()).ok().filter(is_fixed) else {
            refuse!(
                Model,
                "the constraint on {label} must be a distribution with nothing free, and no col()"
            );
        };
        if law.modelled != names.len() {
            refuse!(
                Model,
                "the constraint on {label} is a distribution of {} column(s); one name takes one, and a tuple of names a MultivariateNormal of as many",
                law.modelled
            );
        }
        let constraint = Constraint { of, first_constant: self.constants.len(), law: Arc::new(law) };
        self.constants.extend(&constraint.law.constants);
        if let Some(parameter) = constraint.of[0].as_param().map(|i| &mut self.parameters[i]) {
            let [lower, upper] = constraint.range();
            (parameter.lower, parameter.upper) = (parameter.lower.max(lower), parameter.upper.min(upper));
        }
        Ok(constraint)
    }
}
