//! Ed25519 keys and signatures. Every verification is strict: no small-order key or commitment,
//! no non-canonical scalar, and never in a batch, which accepts what a single check refuses.

use std::sync::LazyLock;

use ed25519_dalek::{
    Signer as _,
    pkcs8::{
        DecodePrivateKey, DecodePublicKey, EncodePrivateKey, KeypairBytes,
        spki::der::pem::LineEnding,
    },
};
use quick_cache::sync::Cache;

/// Why a key or a signature was refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum KeyError {
    /// The text is not a private key that Plimsoll can use.
    #[error("not an unencrypted Ed25519 private key in PKCS#8 PEM")]
    NotPrivateKey,
    /// The bytes are no point on the curve.
    #[error("not an Ed25519 public key")]
    NotPublicKey,
    /// The signature is not this key's over these bytes.
    #[error("the signature does not verify under this key")]
    BadSignature,
}

/// A private key.
#[derive(Clone)]
pub struct SigningKey(ed25519_dalek::SigningKey);

impl SigningKey {
    /// The key of an RFC 8032 seed, which must be random and secret.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self(ed25519_dalek::SigningKey::from_bytes(seed))
    }

    /// Reads PKCS#8 PEM, as `openssl genpkey -algorithm ed25519` writes it.
    pub fn from_pem(pem: &str) -> Result<Self, KeyError> {
        DecodePrivateKey::from_pkcs8_pem(pem.trim()).map(Self).map_err(|_| KeyError::NotPrivateKey)
    }

    /// Writes PKCS#8 version 1. OpenSSL 3.0 cannot read version 2, which adds the public key.
    pub fn to_pem(&self) -> String {
        let bytes = KeypairBytes { secret_key: self.0.to_bytes(), public_key: None };
        bytes.to_pkcs8_pem(LineEnding::LF).expect("32 bytes always encode").to_string()
    }

    /// The public half.
    pub fn public_key(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    /// Signs `message` with pure Ed25519.
    pub fn sign(&self, message: &[u8]) -> Signature {
        Signature(self.0.sign(message).to_bytes())
    }
}

/// A public key as it travels: 32 bytes, written in Base64.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PublicKey(pub [u8; 32]);

impl PublicKey {
    /// Reads PEM, as `openssl pkey -pubout` writes it.
    pub fn from_pem(pem: &str) -> Result<Self, KeyError> {
        let key = ed25519_dalek::VerifyingKey::from_public_key_pem(pem.trim());
        key.map(|key| Self(key.to_bytes())).map_err(|_| KeyError::NotPublicKey)
    }

    /// Decodes the curve point. That costs a tenth of a verification, so keys in use are remembered.
    pub fn verifier(&self) -> Result<Verifier, KeyError> {
        static DECODED: LazyLock<Cache<PublicKey, Verifier>> = LazyLock::new(|| Cache::new(4096));
        DECODED.get_or_insert_with(self, || {
            let key = ed25519_dalek::VerifyingKey::from_bytes(&self.0);
            key.map(Verifier).map_err(|_| KeyError::NotPublicKey)
        })
    }
}

/// A decoded public key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verifier(ed25519_dalek::VerifyingKey);

impl Verifier {
    /// The key's bytes.
    pub fn public_key(&self) -> PublicKey {
        PublicKey(self.0.to_bytes())
    }

    /// Whether it is a point of small order, under which nothing verifies.
    pub fn is_weak(&self) -> bool {
        self.0.is_weak()
    }

    /// Checks, strictly, that this key signed `message`.
    pub fn verify(&self, message: &[u8], signature: &Signature) -> Result<(), KeyError> {
        let signature = ed25519_dalek::Signature::from_bytes(&signature.0);
        self.0.verify_strict(message, &signature).map_err(|_| KeyError::BadSignature)
    }
}

/// A signature: 64 bytes, written in Base64.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Signature(pub [u8; 64]);

crate::bytes_in_base64!(PublicKey, "an Ed25519 public key of 32 bytes");
crate::bytes_in_base64!(Signature, "an Ed25519 signature of 64 bytes");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_identity_key_signs_nothing() {
        // With A = R = the neutral point and S = 0, the verification equation holds for any message.
        let mut point = [0; 32];
        point[0] = 1;
        let mut signature = [0; 64];
        signature[0] = 1;
        let outcome = PublicKey(point).verifier().unwrap().verify(b"any", &Signature(signature));
        assert_eq!(outcome, Err(KeyError::BadSignature));
    }

    #[test]
    fn a_key_survives_pem_with_either_line_ending() {
        let key = SigningKey::from_seed(&[7; 32]);
        assert!(key.to_pem().contains("MC4CAQAwBQYDK2VwBCIEI"), "PKCS#8 version 1");
        for pem in [key.to_pem(), key.to_pem().replace('\n', "\r\n") + "\r\n"] {
            assert_eq!(SigningKey::from_pem(&pem).unwrap().public_key(), key.public_key());
        }
    }
}
