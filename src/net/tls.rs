use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, SignatureScheme};
use rustls_platform_verifier::Verifier;

use super::{Error, Tls};

pub fn config(tls: &Tls) -> Result<ClientConfig, Error> {
    let unusable =
        |error| Error::Authentication(format!("cannot use tls.crt and tls.key: {error}"));
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let private = tls.authority.as_deref().map(|pem| certificates(pem, "ca.crt")).transpose()?;
    let trust = Trust {
        private: private.unwrap_or_default(),
        is_unchecked: tls.is_unchecked,
        provider: provider.clone(),
        verifier: OnceLock::new(),
    };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(unusable)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(trust));
    let Some((certificate, key)) = &tls.identity else { return Ok(builder.with_no_client_auth()) };
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
        .map_err(|_| Error::Authentication("tls.key holds no private key in PEM form".into()))?;
    builder.with_client_auth_cert(certificates(certificate, "tls.crt")?, key).map_err(unusable)
}

fn certificates(pem: &str, key: &str) -> Result<Vec<CertificateDer<'static>>, Error> {
    CertificateDer::pem_slice_iter(pem.as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|certificates| !certificates.is_empty())
        .ok_or_else(|| Error::Authentication(format!("{key} holds no certificate in PEM form")))
}

/// Trusts the system's authorities and the private ones.
#[derive(Debug)]
struct Trust {
    private: Vec<CertificateDer<'static>>,
    is_unchecked: bool,
    provider: Arc<CryptoProvider>,
    /// Made at the first handshake: plain HTTP needs no authorities, and a system may have none.
    verifier: OnceLock<Result<Verifier, rustls::Error>>,
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.is_unchecked {
            return Ok(ServerCertVerified::assertion());
        }
        let load = || Verifier::new_with_extra_roots(self.private.clone(), self.provider.clone());
        let verifier = self.verifier.get_or_init(load).as_ref().map_err(Clone::clone)?;
        match verifier.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // `openssl req -x509` makes one certificate that is both authority and server. Git and
            // Flux accept that. rustls checks its dates, and then objects to the double role.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                if self.private.contains(certificate) =>
            {
                rustls::client::verify_server_name(&ParsedCertificate::try_from(certificate)?, name)
                    .map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls12_signature(message, certificate, signature, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls13_signature(message, certificate, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
