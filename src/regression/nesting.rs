//! How one model's group terms lie in another's. Terms are judged by their columns' span, whatever their names.

use std::borrow::Cow;

use super::family::Family;
use super::pair::Terms;
use super::problem::Regression;
use super::summary::is_nested;
use crate::design::{Block, Design, NO_COLUMN};
use crate::error::Result;
use crate::parallel::Control;

/// One group term: effects that vary between groups, with any covariance among them.
#[derive(Clone)]
pub(super) struct Varying<'a> {
    grouping: &'a str,
    effects: &'a [String],
    /// Absent if a fit was saved without them.
    rows: Option<Rows<'a>>,
}

#[derive(Clone)]
struct Rows<'a> {
    groups: &'a [u32],
    levels: usize,
    design: Design<'a>,
}

/// Whether rows that share a code in `fine` share one in `coarse`.
fn refines(fine: &[u32], coarse: &[u32]) -> bool {
    let mut translation = vec![0; fine.iter().max().map_or(0, |&most| most as usize + 1)];
    fine.iter().zip(coarse).for_each(|(&from, &to)| translation[from as usize] = to);
    fine.iter().zip(coarse).all(|(&from, &to)| translation[from as usize] == to)
}

fn distinct<T: Ord>(values: impl Iterator<Item = T>) -> std::collections::BTreeSet<T> {
    values.collect()
}

fn spans(outer: &Design, inner: &Design, control: &Control) -> Result<bool> {
    let response: Vec<f64> = (0..inner.rows).map(|row| row as f64).collect();
    let [inner, outer] = [inner, outer].map(|design| Regression {
        family: Family::Gaussian,
        response_name: String::new(),
        response: Cow::Borrowed(&response),
        trials: None,
        offset: None,
        design: design.view(),
        groupings: Vec::new(),
        reml: false,
    });
    is_nested(&inner, &outer, control)
}

impl<'a> Design<'a> {
    /// These columns in some rows, and zero in the others.
    fn only_where(&self, is_kept: impl Fn(usize) -> bool) -> Self {
        let kept = |block: &Block<'a>| {
            let value = |row| {
                if is_kept(row) { block.values.as_ref().map_or(1.0, |values| values[row]) } else { 0.0 }
            };
            Block { values: Some((0..self.rows).map(value).collect()), ..block.clone() }
        };
        Self { rows: self.rows, names: self.names.clone(), blocks: self.blocks.iter().map(kept).collect() }
    }

    fn append(&mut self, other: &Self) {
        let first = self.width() as u32;
        let moved = |&column: &u32| if column == NO_COLUMN { column } else { column + first };
        let blocks = other
            .blocks
            .iter()
            .map(|block| Block { columns: block.columns.iter().map(moved).collect(), ..block.clone() });
        self.blocks.extend(blocks);
        self.names.to_mut().extend_from_slice(&other.names);
    }
}

impl<'a> Varying<'a> {
    pub fn all_of(terms: &'a Terms, problem: Option<&'a Regression>) -> Vec<Self> {
        let mut rows = problem.iter().flat_map(|problem| &problem.groupings).flat_map(|grouping| {
            grouping.terms.iter().map(|term| Rows {
                groups: &grouping.codes,
                levels: grouping.levels,
                design: term.view(),
            })
        });
        terms.groups.iter().map(|(grouping, effects)| Self { grouping, effects, rows: rows.next() }).collect()
    }

    /// Whether some covariance of its own gives what any of `inner` does.
    fn holds(&self, inner: &Self, control: &Control) -> Result<bool> {
        let (Some(outer), Some(own)) = (&self.rows, &inner.rows) else {
            return Ok(self.grouping == inner.grouping
                && inner.effects.iter().all(|name| self.effects.contains(name)));
        };
        Ok(own.levels == outer.levels
            && refines(own.groups, outer.groups)
            && spans(&outer.design, &own.design, control)?)
    }

    /// The same as a term for each level of a factor that one of `outer` has effects of, if it can be.
    /// `(1 | g:f)` is an effect between the groups `g` for each level of `f`, all of one variance.
    fn pieces(&self, outer: &[Self]) -> Option<Vec<Self>> {
        let cells = self.rows.as_ref()?;
        let coarser = outer.iter().filter_map(|term| term.rows.as_ref());
        for wider in
            coarser.filter(|wider| wider.levels < cells.levels && refines(cells.groups, wider.groups))
        {
            for factor in wider.design.blocks.iter().filter_map(|block| block.codes.as_deref()) {
                if refines(cells.groups, factor)
                    && distinct(wider.groups.iter().zip(factor)).len() == cells.levels
                {
                    let piece = |&level: &u32| {
                        let design = cells.design.only_where(|row| factor[row] == level);
                        Self { rows: Some(Rows { design, ..*wider }), ..*self }
                    };
                    return Some(distinct(factor.iter()).into_iter().map(piece).collect());
                }
            }
        }
        None
    }

    /// A name for each of its directions in which the null, with its terms `held`, does not vary.
    fn on_bound(&self, mut held: Vec<Self>, control: &Control) -> Result<Vec<String>> {
        // An intercept adds no direction to an effect for each level.
        held.sort_by_key(|own| own.grouping == self.grouping);
        let (mut spanned, mut count) = (None::<Design>, self.effects.len());
        for own in &held {
            match (&mut spanned, own.rows.as_ref().map(|rows| &rows.design)) {
                (Some(all), Some(design)) if spans(all, design, control)? => continue,
                (Some(all), Some(design)) => all.append(design),
                (_, design) => spanned = design.cloned(),
            }
            count = count.saturating_sub(own.effects.len());
        }
        let unheld = self.effects.iter().filter(|name| !held.iter().any(|own| own.effects.contains(name)));
        let named: Vec<_> = unheld.map(|effect| format!("{}.{effect}.sd", self.grouping)).collect();
        let unnamed = || vec![format!("a variance between the levels of {}", self.grouping); count];
        Ok(if named.len() == count { named } else { unnamed() })
    }
}

/// The variances of `outer` that are 0 where it gives `inner`; `None` if it cannot give that.
pub(super) fn tested_variances<'a>(
    inner: &[Varying<'a>],
    outer: &[Varying<'a>],
    control: &Control,
) -> Result<Option<Vec<String>>> {
    let home = |term: &Varying| {
        let found = outer.iter().enumerate().map(|(k, own)| Ok(own.holds(term, control)?.then_some(k)));
        found.filter_map(Result::transpose).next().transpose()
    };
    let mut held = vec![Vec::new(); outer.len()];
    for term in inner {
        let pieces = if home(term)?.is_some() { Some(vec![term.clone()]) } else { term.pieces(outer) };
        let Some(pieces) = pieces else { return Ok(None) };
        for piece in pieces {
            let Some(k) = home(&piece)? else { return Ok(None) };
            held[k].push(piece);
        }
    }
    let each = outer.iter().zip(held).map(|(term, held)| term.on_bound(held, control));
    Ok(Some(each.collect::<Result<Vec<_>>>()?.concat()))
}
