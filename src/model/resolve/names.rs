//! Numbers the constants, parameters and columns of formulas, and gives each parameter its range.

use smallvec::{SmallVec, smallvec};

use super::{MAX_PARTS, Resolver};
use crate::error::{Result, show};
use crate::family::Domain;
use crate::model::probability::ufunc;
use crate::model::resolved::Step;
use crate::model::spec::formula::Node;
use crate::model::spec::{Slot, path};
use crate::model::{Arg, Formula, Mixture, Param, Parameter, Part, Transform, Weight};
use crate::real::Real;
use crate::refuse;

impl Resolver {
    pub(super) fn constant(&mut self, value: f64) -> Step {
        self.constants.push(value);
        Step::Constant(self.constants.len() as u32 - 1)
    }

    pub(super) fn param(&mut self, param: &Param) -> Result<usize> {
        let index = *self.by_name.entry(param.name.clone()).or_insert(self.parameters.len());
        if index == MAX_PARTS + self.moments {
            refuse!(Model, "the model has too many free parameters; the limit is {MAX_PARTS}");
        }
        if index == self.parameters.len() {
            let (lower, upper) = (f64::NEG_INFINITY, f64::INFINITY);
            self.parameters.push(Parameter {
                name: param.name.clone(),
                transform: Transform::Linear,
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
    pub(super) fn mark_dips(&mut self, root: &mut Part) {
        let is_signed = |i: usize| self.declared[i].lower.is_some_and(|lower| lower.0 < 0.0);
        let mut freed = Vec::new();
        let factors = if let Part::Joint(parts) = root { parts } else { std::slice::from_mut(root) };
        for factor in factors {
            let Part::Mixture(Mixture { weights, dips, extended, truncation: [None, None], .. }) = factor
            else {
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
    pub(super) fn apply_bounds(&mut self) -> Result<()> {
        for (parameter, declared) in self.parameters.iter_mut().zip(&self.declared) {
            parameter.lower = declared.lower.map_or(parameter.lower, |bound| bound.0.max(parameter.lower));
            parameter.upper = declared.upper.map_or(parameter.upper, |bound| bound.0.min(parameter.upper));
            parameter.start = declared.start.map(|start| start.0);
            if parameter.transform == Transform::Share && parameter.uses > 1 {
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

    pub(super) fn column(&mut self, name: &str) -> Result<usize> {
        let whole_name = path(&self.channel, name);
        let index = self.columns.iter().position(|known| *known == whole_name).unwrap_or(self.columns.len());
        if name.is_empty() {
            refuse!(Model, "a column's name is empty");
        } else if self.passed.get(index) == Some(&false) {
            refuse!(
                Model,
                "col('{name}') is used before that column's own distribution; a column may depend only on earlier ones"
            );
        } else if index == self.columns.len() {
            self.columns.push(whole_name);
        }
        Ok(index)
    }

    pub(super) fn formula(&mut self, formula: &Formula, has_x: bool) -> Result<Arg> {
        formula.check()?;
        let number = |at: u32| if let Node::Number(x) = formula.0[at as usize] { x.0 } else { f64::NAN };
        // A lookup takes several steps, so each node's own is noted.
        let (mut steps, mut places) = (SmallVec::new(), SmallVec::<[u32; 8]>::new());
        for node in &formula.0 {
            let step = match node {
                Node::Number(x) => self.constant(x.0),
                Node::Param(param) => Step::Param(self.param(param)? as u32),
                Node::Column(name) => {
                    let column = self.column(name)?;
                    self.numeric.push(column);
                    Step::Column(column as u32)
                }
                Node::X if has_x => Step::X,
                Node::X => refuse!(Model, "a Density's x is used outside that Density"),
                Node::Apply(name, args)
                    if name == "power" && number(args[1]).fract() == 0.0 && number(args[1]).abs() <= 64.0 =>
                {
                    Step::Power(places[args[0] as usize], number(args[1]) as i32)
                }
                Node::Apply(name, args) => {
                    let index = ufunc::find(name).expect("the formula was checked") as u8;
                    Step::Apply(
                        index,
                        std::array::from_fn(|k| args.get(k).map_or(0, |&at| places[at as usize])),
                    )
                }
                Node::Lookup(lookup) => self.lookup(lookup, &places, &mut steps)?,
                Node::Pending(pending) => self.pending(pending)?,
            };
            places.push(steps.len() as u32);
            steps.push(step);
        }
        Ok(Arg(steps))
    }

    /// An argument. If it is a bare parameter, or one for each level, that takes on the argument's transform and range.
    pub(super) fn slot(
        &mut self,
        slot: &Slot,
        name: impl FnOnce() -> String,
        transform: Transform,
        [lower, upper]: [f64; 2],
    ) -> Result<Arg> {
        let arg = match slot {
            Some(formula) => self.formula(formula, false)?,
            None => Arg(smallvec![Step::Param(self.param(&Param::named(name()))? as u32)]),
        };
        for index in arg.bare_params() {
            let parameter = &mut self.parameters[index];
            if parameter.transform == Transform::Linear
                && (parameter.lower < lower || transform == Transform::Share)
            {
                parameter.transform = transform;
            }
            (parameter.lower, parameter.upper) = (parameter.lower.max(lower), parameter.upper.min(upper));
        }
        Ok(arg)
    }

    pub(super) fn argument(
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
        let (transform, range) = match domain {
            _ if !domain.is_fitted() && slot.as_ref().is_none_or(Formula::has_params) => {
                refuse!(Model, "{} cannot be fitted; give it a number or a column", what())
            }

            Domain::Positive | Domain::NonNegative => (Transform::Log, [0.0, f64::INFINITY]),
            Domain::PositiveOrInfinite => (Transform::Reciprocal, [0.0, f64::INFINITY]),
            Domain::Probability => (Transform::Logit, [0.0, 1.0]),
            _ => (Transform::Linear, [f64::NEG_INFINITY, f64::INFINITY]),
        };
        self.slot(slot, name, transform, range)
    }
}
