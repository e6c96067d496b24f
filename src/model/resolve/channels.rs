//! Resolves the parts of a `Simultaneous`, whose columns are named by their paths.

use super::Resolver;
use super::parts::Site;
use crate::data::Channel;
use crate::error::Result;
use crate::model::{ModelSpec, Part};
use crate::refuse;

/// Refuses names that would make two parts' columns or parameters one.
pub(super) fn check_names(parts: &[(String, ModelSpec)]) -> Result<()> {
    if parts.is_empty() {
        refuse!(Model, "a Simultaneous needs at least one part, as in Simultaneous(run1=Normal())");
    }
    for (k, (name, _)) in parts.iter().enumerate() {
        if name.is_empty() || name.contains('.') {
            refuse!(Model, "a part's name is '{name}'; it must not be empty or hold a dot");
        }
        if parts[..k].iter().any(|(other, _)| other == name) {
            refuse!(Model, "two parts are named '{name}'");
        }
    }
    Ok(())
}

impl Resolver {
    /// Gives the factors of all the parts as one joint model, and each part's columns.
    pub(super) fn channels(&mut self, parts: &[(String, ModelSpec)]) -> Result<(Part, Vec<Channel>)> {
        let (mut factors, mut channels, mut first) = (Vec::new(), Vec::new(), 0);
        for (name, spec) in parts {
            let (modelled, known) = (spec.own_columns()?.len(), self.columns.len());
            let mut columns: Vec<usize> = (first..first + modelled).collect();
            (self.channel, self.extended, first) = (name.clone(), false, first + modelled);
            let site =
                Site { prefix: name, columns: &columns, truncation: [&None, &None], in_mixture: false };
            match self.part(spec, site)? {
                Part::Joint(own) => factors.extend(own),
                only => factors.push(only),
            }
            columns.extend(known..self.columns.len());
            channels.push(Channel { name: name.clone(), columns, modelled });
        }
        Ok((Part::Joint(factors), channels))
    }

    /// A column's name within its part.
    pub(super) fn own_name(&self, column: usize) -> &str {
        match self.channel.len() {
            0 => &self.columns[column],
            len => self.columns[column].get(len + 1..).unwrap_or(""),
        }
    }
}
