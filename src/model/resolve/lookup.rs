//! Resolves what an expression looks up by the level of a column.

use smallvec::SmallVec;

use super::{MAX_PARTS, Resolver};
use crate::data::Level;
use crate::error::Result;
use crate::model::resolved::Step;
use crate::model::spec::formula::Node;
use crate::model::{Key, Lookup, Origin, Pending};
use crate::refuse;

impl Resolver {
    /// Adds a lookup's operands to `steps`, and gives its own. `places` are the steps of the earlier nodes.
    pub(super) fn lookup(
        &mut self,
        lookup: &Lookup,
        places: &[u32],
        steps: &mut SmallVec<[Step; 1]>,
    ) -> Result<Step> {
        let count = lookup.entries.len();
        let key = match &lookup.key {
            Key::Column(name) if count > MAX_PARTS && lookup.name.is_some() => {
                refuse!(
                    Model,
                    "column '{name}' has {count} levels, and the limit is {MAX_PARTS} parameters; fit_many fits groups apart"
                )
            }
            Key::Node(at) => places[*at as usize],
            Key::Column(name) => {
                let column = self.column(name)?;
                self.list_levels(
                    column,
                    &lookup.entries.iter().map(|(level, _)| level.clone()).collect::<Vec<_>>(),
                );
                steps.push(Step::Column(column as u32));
                steps.len() as u32 - 1
            }
        };
        let mut entries = Vec::with_capacity(count);
        for (level, entry) in &lookup.entries {
            let code = match (level, &lookup.key) {
                (Level::Number(x), Key::Node(_)) => x.0,
                _ => level.code(),
            };
            entries.push((
                code,
                match entry {
                    Node::Number(x) => self.constant(x.0),
                    Node::Param(param) => Step::Param(self.param(param)? as u32),
                    _ => unreachable!("the formula was checked"),
                },
            ));
        }
        entries.sort_by(|a, b| a.0.total_cmp(&b.0));
        if entries.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            refuse!(Model, "a lookup has one of its levels twice");
        }
        self.by_level.extend(lookup.name.clone());
        let first = steps.len() as u32;
        steps.extend(entries.iter().map(|&(code, _)| self.constant(code)));
        steps.extend(entries.iter().map(|&(_, value)| value));
        Ok(Step::Pick { key, first, count: count as u32 })
    }

    /// The one parameter that stands for those which data will list.
    pub(super) fn pending(&mut self, pending: &Pending) -> Result<Step> {
        if let Origin::Column(name) = &pending.origin {
            let column = self.column(name)?;
            self.list_levels(column, &[]);
        }
        self.pending.push(pending.clone());
        Ok(Step::Param(self.param(&pending.param)? as u32))
    }

    /// Refuses arithmetic on a column whose rows are held as the codes of their levels.
    pub(super) fn check_numeric(&self) -> Result<()> {
        for (column, levels) in &self.levels {
            if self.numeric.contains(column) && levels.iter().any(|level| level.value().is_none()) {
                refuse!(
                    Model,
                    "col('{}') needs numbers, and that column's levels are not all whole numbers or booleans",
                    self.columns[*column]
                );
            }
        }
        Ok(())
    }
}
