//! AWS Signature Version 4, for a request with no query.

use aws_lc_rs::hmac;
use bytes::Bytes;
use healhost_base::sha256;
use hyper::Request;
use hyper::header::{AUTHORIZATION, InvalidHeaderValue};
use jiff::Timestamp;
use percent_encoding::utf8_percent_encode;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
/// In the order that the signature needs.
const SIGNED: [&str; 4] = ["content-type", "host", "x-amz-date", "x-amz-security-token"];

pub struct Signer {
    pub key_id: String,
    pub secret: String,
    pub session: Option<String>,
    pub region: String,
}

impl Signer {
    pub fn sign(
        &self,
        request: &mut Request<Bytes>,
        now: Timestamp,
    ) -> Result<(), InvalidHeaderValue> {
        let time = now.strftime("%Y%m%dT%H%M%SZ").to_string();
        request.headers_mut().insert("x-amz-date", time.parse()?);
        if let Some(session) = &self.session {
            request
                .headers_mut()
                .insert("x-amz-security-token", session.parse()?);
        }
        let mut names = Vec::new();
        let mut headers = String::new();
        for name in SIGNED {
            if let Some(value) = request.headers().get(name) {
                names.push(name);
                headers += &format!("{name}:{}\n", String::from_utf8_lossy(value.as_bytes()));
            }
        }
        let names = names.join(";");
        // The path is encoded already, and every service but S3 wants it encoded again.
        let segments = request.uri().path().split('/');
        let segments =
            segments.map(|segment| utf8_percent_encode(segment, super::RESERVED).to_string());
        let path = segments.collect::<Vec<_>>().join("/");
        let method = request.method();
        let body = sha256(request.body());
        let canonical = format!("{method}\n{path}\n\n{headers}\n{names}\n{body}");

        let scope = format!("{}/{}/bedrock/aws4_request", &time[..8], self.region);
        let statement = format!(
            "{ALGORITHM}\n{time}\n{scope}\n{}",
            sha256(canonical.as_bytes())
        );
        let first_key = format!("AWS4{}", self.secret).into_bytes();
        let signature = scope
            .split('/')
            .chain([&*statement])
            .fold(first_key, |key, part| {
                hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes())
                    .as_ref()
                    .to_vec()
            });
        let key_id = &self.key_id;
        let signature = hex::encode(signature);
        let authorization = format!(
            "{ALGORITHM} Credential={key_id}/{scope}, SignedHeaders={names}, Signature={signature}"
        );
        request
            .headers_mut()
            .insert(AUTHORIZATION, authorization.parse()?);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected values come from botocore 1.45's `SigV4Auth`.
    #[test]
    fn signatures_equal_those_of_the_aws_sdk() {
        for (session, names, signature) in [
            (
                None,
                "",
                "e9daf76a5cb1e246c78dc9b69842bac926a9fa54718483b70e2222fe765ed3a7",
            ),
            (
                Some("session/token+1="),
                ";x-amz-security-token",
                "07fa1c78fce21b40a3105796d0daee9d40234bdd9eac7a2f1b456764eb6ffc03",
            ),
        ] {
            let signer = Signer {
                key_id: "AKIDEXAMPLE".into(),
                secret: "secret/key+example".into(),
                session: session.map(str::to_owned),
                region: "eu-west-1".into(),
            };
            let path = super::super::path("arn:aws:bedrock:eu-west-1:1:profile/m-v1:0", false);
            let head = Request::post(path)
                .header("host", "bedrock.test")
                .header("content-type", "application/json");
            let mut request = head.body(Bytes::from(r#"{"a":1}"#)).unwrap();
            signer
                .sign(&mut request, "2026-01-02T03:04:05Z".parse().unwrap())
                .unwrap();
            let expected = format!(
                "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20260102/eu-west-1/bedrock/aws4_request, \
                 SignedHeaders=content-type;host;x-amz-date{names}, Signature={signature}"
            );
            assert_eq!(request.headers()[AUTHORIZATION], expected);
        }
    }
}
