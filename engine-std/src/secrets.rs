//! Where keys come from: a phrase that two programs share, or the system's random bits.

use crate::Error;
use flitwire_pkt::Secret;

/// Spaces round a secret are dropped, since one read from a file ends in a newline.
pub(crate) fn from_phrase(phrase: &str) -> Result<Secret, Error> {
    match phrase.trim() {
        "" => Err(Error::invalid("the secret", phrase, "an empty one would let anyone in")),
        phrase => Ok(Secret::from_phrase(phrase)),
    }
}

pub(crate) fn random() -> Result<Secret, Error> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| Error::cannot("get random bytes")(error.into()))?;
    Ok(Secret(bytes))
}
