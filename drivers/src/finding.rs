//! What a look at the machine shows of one device.

/// A device that was looked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// Which one it is, such as `eth0` or `rxe0:1`; empty if there is none of its kind.
    pub name: String,
    /// Its limits, each with its name; or why it cannot be used, and the cure.
    pub outcome: Result<Vec<(&'static str, String)>, String>,
}
