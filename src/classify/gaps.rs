//! Rows with missing readings, which a rule may judge by the readings that they have.

use super::{Decision, Rule};
use crate::data::Censoring;
use crate::expr::Expr;
use crate::model::{Arg, Gaps, Scope};

impl Rule {
    /// The same rule, but taking a NaN in a modelled column as a reading that was not made.
    pub fn ignoring_gaps(&self) -> Self {
        Self { ignores_gaps: true, ..self.clone() }
    }

    /// Whatever a missing reading adds to a ratio's two sides would cancel. One class has only its cut to go by.
    pub(super) fn gaps(&self) -> Option<Gaps> {
        self.ignores_gaps.then_some(if let Decision::Tail = self.decision {
            Gaps::Typical
        } else {
            Gaps::Integrated
        })
    }

    /// True where `row`, a scope of the rule's columns, has what a judgement needs: finite values. If it has gaps,
    /// it may lack any but the last of them, and those on which some distribution depends.
    pub(super) fn can_judge<'g>(&self, row: &Scope<'g>) -> Expr<'g> {
        let mut may_lack: Vec<bool> =
            (0..row.columns.len()).map(|c| row.gaps.is_some() && c < row.kinds.len()).collect();
        for model in self.models().into_iter().filter(|_| row.gaps.is_some()) {
            let places = self.places(model);
            model
                .root
                .args()
                .into_iter()
                .flat_map(Arg::columns)
                .filter_map(|c| places[c])
                .for_each(|c| may_lack[c] = false);
        }
        let (mut all, mut any) = (row.number(1.0), row.number(f64::from(row.gaps.is_none())));
        for (c, &x) in
            row.columns.iter().enumerate().filter(|(c, _)| row.kinds.get(*c) != Some(&Censoring::Absent))
        {
            let is_finite = x.within(f64::MIN, f64::MAX);
            all = all.and(if may_lack[c] { x.equals(x).select(is_finite, 1.0) } else { is_finite });
            any = if c < row.kinds.len() && row.gaps.is_some() { any.or(is_finite) } else { any };
        }
        all.and(any)
    }
}
