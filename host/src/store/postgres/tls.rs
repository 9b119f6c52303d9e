//! Which certificate a database must show. PostgreSQL's own clients accept kinds that the web's rules do not, and so does this.

use std::path::Path;
use std::sync::Arc;

use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{
    self, CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::der::oid::db::{rfc4519, rfc5280};

use crate::domain::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scrutiny {
    /// For a URL that would also settle for no TLS at all.
    Nothing,
    Issuer,
    IssuerAndName,
}

#[derive(Default)]
pub struct TlsFiles {
    /// A file, or `system`. Without it the public authorities are trusted.
    pub roots: Option<String>,
    pub certificate: Option<String>,
    pub key: Option<String>,
}

#[derive(Debug)]
struct Verifier {
    scrutiny: Scrutiny,
    roots: RootCertStore,
    /// A self-signed certificate is trusted by being one of these.
    listed: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

fn certificates_in(file: &str) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect)
        .map_err(|cause| Error::storage(Path::new(file), cause))
}

pub fn connector(scrutiny: Scrutiny, files: &TlsFiles) -> Result<MakeRustlsConnect> {
    let mut roots = RootCertStore::empty();
    let listed = match files.roots.as_deref() {
        None => {
            roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
            vec![]
        }
        Some("system") => rustls_native_certs::load_native_certs().certs,
        Some(file) => certificates_in(file)?,
    };
    roots.add_parsable_certificates(listed.clone());
    let provider = crypto::aws_lc_rs::default_provider();
    let verifier = Verifier {
        scrutiny,
        roots,
        listed,
        algorithms: provider.signature_verification_algorithms,
    };
    let config = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .map_err(|cause| Error::internal(cause, "the database's TLS settings"))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    Ok(MakeRustlsConnect::new(match &files.certificate {
        None => config.with_no_client_auth(),
        Some(certificate) => {
            let key_file = Path::new(files.key.as_ref().unwrap_or(certificate));
            let key = PrivateKeyDer::from_pem_file(key_file)
                .map_err(|cause| Error::storage(key_file, cause))?;
            config
                .with_client_auth_cert(certificates_in(certificate)?, key)
                .map_err(|cause| Error::storage(key_file, cause))?
        }
    }))
}

/// The common name counts only in a certificate that lists no other names.
fn has_common_name(certificate: &Certificate, name: &ServerName) -> bool {
    let fields = &certificate.tbs_certificate;
    let lists_names = fields
        .extensions
        .iter()
        .flatten()
        .any(|it| it.extn_id == rfc5280::ID_CE_SUBJECT_ALT_NAME);
    let mut subject = fields.subject.0.iter().flat_map(|part| part.0.iter());
    !lists_names
        && subject.any(|it| {
            it.oid == rfc4519::CN
                && it
                    .value
                    .value()
                    .eq_ignore_ascii_case(name.to_str().as_bytes())
        })
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.scrutiny == Scrutiny::Nothing {
            return Ok(ServerCertVerified::assertion());
        }
        let parsed = ParsedCertificate::try_from(shown)?;
        let certificate =
            Certificate::from_der(shown).map_err(|_| CertificateError::BadEncoding)?;
        let fields = &certificate.tbs_certificate;
        if self.listed.iter().any(|it| it.as_ref() == shown.as_ref()) {
            let [from, to] = [fields.validity.not_before, fields.validity.not_after]
                .map(|it| it.to_unix_duration().as_secs());
            if !(from..=to).contains(&now.as_secs()) {
                return Err(CertificateError::Expired.into());
            }
        } else if fields.issuer == fields.subject {
            return Err(CertificateError::UnknownIssuer.into());
        } else {
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.roots,
                chain,
                now,
                self.algorithms.all,
            )?;
        }
        if self.scrutiny == Scrutiny::IssuerAndName && !has_common_name(&certificate, name) {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
