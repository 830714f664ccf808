//! Servers whose certificates come from a private authority.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;

use crate::isolated::isolated;
use crate::mock::Mock;
use crate::support::{all_clouds, fails_with, open, read, store};

/// The server, and its authority's certificate.
fn server() -> (Mock, String) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let name = &mut authority.distinguished_name;
    name.push(DnType::CommonName, "private authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    let certificate = certificate.signed_by(&key, &authority).unwrap();
    let key = PrivatePkcs8KeyDer::from(key.serialize_der());
    #[allow(deprecated, reason = "ring is the workspace's only provider")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.der().clone()], key.into())
        .unwrap();
    (Mock::with_tls(config), authority.pem())
}

#[test]
fn a_private_authority_is_trusted_once_named() {
    isolated(
        "tls::a_private_authority_is_trusted_once_named",
        async |home| {
            let (mock, authority) = server();
            let bundle = home.write("ca.pem", &(server().1 + &authority));
            let options = all_clouds(&mock.url);
            for url in ["s3://b", "gs://b", "az://b", &mock.url] {
                home.set("AWS_CA_BUNDLE", "");
                let untrusted = read(&store(url, &options)).await;
                fails_with(untrusted, &[url, "certificate", "ca_bundle"]);
                for named in [
                    options.clone().with("ca_bundle", &bundle),
                    options.clone().with_for(url, "ca_bundle", &bundle),
                ] {
                    assert_eq!(read(&store(url, &named)).await.unwrap(), b"data");
                }
                home.set("AWS_CA_BUNDLE", &bundle);
                assert_eq!(read(&store(url, &options)).await.unwrap(), b"data");
            }
            if cfg!(feature = "aws") {
                home.set("AWS_CA_BUNDLE", "");
                home.write(".aws/config", &format!("[default]\nca_bundle = {bundle}\n"));
                assert_eq!(read(&store("s3://b", &options)).await.unwrap(), b"data");
            }
        },
    );
}

#[test]
fn a_bad_bundle_is_refused_when_the_store_opens() {
    let (mock, empty) = (server().0, tempfile::NamedTempFile::new().unwrap());
    let path = empty.path().to_str().unwrap();
    let with = |path: &str| open("s3://b", &all_clouds(&mock.url).with("ca_bundle", path));
    fails_with(with(path), &[path, "no PEM certificate"]);
    fails_with(with(&format!("{path}.gone")), &[path, "cannot read"]);
}
