//! The secret that a peer must know to reach an endpoint, and the proofs made with it.

use core::fmt;
use core::hash::Hasher;
use siphasher::sip128::{Hasher128, SipHasher24};

/// A 128-bit key. `Debug` does not show it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Secret(pub [u8; 16]);

impl Secret {
    /// The key that two programs derive from the same phrase.
    pub fn from_phrase(phrase: &str) -> Self {
        Self(Self([0; 16]).sign("phrase", phrase.as_bytes()))
    }

    /// A keyed MAC of `message`. The `purpose` keeps a proof made for one use from passing for another.
    pub fn sign(&self, purpose: &str, message: &[u8]) -> [u8; 16] {
        let mut hasher = SipHasher24::new_with_key(&self.0);
        hasher.write(purpose.as_bytes());
        hasher.write(&[0]);
        hasher.write(message);
        hasher.finish128().as_bytes()
    }

    /// Whether `proof` is what [`sign`](Self::sign) gives.
    pub fn verifies(&self, purpose: &str, message: &[u8], proof: [u8; 16]) -> bool {
        // One wide comparison, so that the time taken does not tell how many bytes were right.
        u128::from_ne_bytes(self.sign(purpose, message)) ^ u128::from_ne_bytes(proof) == 0
    }

    /// A number that only holders of the secret can predict.
    pub fn derive(&self, purpose: &str, message: &[u8]) -> u64 {
        u128::from_le_bytes(self.sign(purpose, message)) as u64
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
