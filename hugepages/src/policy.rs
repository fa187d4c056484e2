//! How much a caller cares about huge pages.

use std::{fmt, str::FromStr};

/// Whether a region should be on huge pages. Prints and parses as `prefer`, `require` or `off`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Policy {
    /// Huge pages if there are any and the request fills at least half of one; otherwise base pages.
    #[default]
    Prefer,
    /// Huge pages of either kind, however small the request, or an error.
    Require,
    /// Base pages.
    Off,
}

impl Policy {
    fn name(self) -> &'static str {
        match self {
            Self::Prefer => "prefer",
            Self::Require => "require",
            Self::Off => "off",
        }
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Policy {
    type Err = ParsePolicyError;

    /// Ignores case and surrounding spaces.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        [Self::Prefer, Self::Require, Self::Off]
            .into_iter()
            .find(|policy| text.trim().eq_ignore_ascii_case(policy.name()))
            .ok_or_else(|| ParsePolicyError(text.to_owned()))
    }
}

/// Text that names no [`Policy`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a huge page policy: use prefer, require or off")]
pub struct ParsePolicyError(String);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_what_it_prints() {
        for policy in [Policy::Prefer, Policy::Require, Policy::Off] {
            assert_eq!(policy.to_string().parse(), Ok(policy));
        }
    }

    #[test]
    fn ignores_case_and_surrounding_spaces() {
        assert_eq!(" ReQuire\r\n".parse(), Ok(Policy::Require));
    }

    #[test]
    fn a_refusal_lists_the_choices() {
        let error = "yes".parse::<Policy>().unwrap_err();
        assert_eq!(error.to_string(), r#""yes" is not a huge page policy: use prefer, require or off"#);
    }
}
