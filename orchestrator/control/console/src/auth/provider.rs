//! Signing in at a forge or at an OpenID Connect provider: the authorization code flow, with PKCE.

use super::directory::Directory;
use super::http::Http;
use healhost_base::secret_file;
use healhost_base::text::one_line;
use healhost_config::Config;
use healhost_config::console::{SignIn, stable_id};
use healhost_domain::watch::Person;
use healhost_forge::{Account, OAuthEndpoints};
use healhost_net::Endpoint;
use oauth2::basic::{
    BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse,
    BasicTokenType,
};
use oauth2::{
    AccessToken, AuthType, AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken,
    EndpointNotSet, EndpointSet, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RefreshToken,
    RequestTokenError, Scope, StandardRevocableToken, StandardTokenResponse, TokenResponse,
    TokenUrl,
};
use openidconnect::core::{
    CoreClient, CoreGenderClaim, CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm,
    CoreProviderMetadata,
};
use openidconnect::{IssuerUrl, Nonce, SubjectIdentifier, UserInfoClaims, UserInfoError};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Its errors are for the operator's log.
type Result<T> = std::result::Result<T, String>;

const MAX_NAME_CHARS: usize = 100;

pub struct Provider {
    /// The host that people are sent to.
    pub label: String,
    /// The forge's web address, or the issuer.
    url: String,
    kind: Kind,
    client_id: ClientId,
    client_secret: Option<ClientSecret>,
    redirect: RedirectUrl,
    http: Http,
}

enum Kind {
    /// With its name in the configuration.
    Forge(String, OAuthEndpoints),
    OpenId(Option<LoginClaim>),
}

/// How an OpenID provider's people are found on a forge.
struct LoginClaim {
    claim: String,
    forge: String,
    forge_url: String,
}

/// What only the browser's own sign-in can answer.
pub struct Challenge {
    verifier: String,
    nonce: Nonce,
}

pub struct Identity {
    /// Their id is that of their account on the forge, if they have one.
    pub person: Person,
    /// The forge's name, and that account.
    pub account: Option<(String, Account)>,
    /// What the provider calls them, and the stable id that is made from it.
    subject: String,
    id_at_provider: String,
}

/// The person's tokens. They serve only to ask who that is.
pub struct Grant {
    access: AccessToken,
    refresh: Option<RefreshToken>,
}

#[derive(Debug, Serialize, Deserialize)]
struct IdToken {
    id_token: Option<String>,
}

impl oauth2::ExtraTokenFields for IdToken {}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct OtherClaims(serde_json::Map<String, Value>);

impl openidconnect::AdditionalClaims for OtherClaims {}

type SignedClaims = openidconnect::IdToken<
    OtherClaims,
    CoreGenderClaim,
    CoreJweContentEncryptionAlgorithm,
    CoreJwsSigningAlgorithm,
>;
type Tokens = StandardTokenResponse<IdToken, BasicTokenType>;
type OAuthClient<Auth = EndpointSet, Token = EndpointSet> = oauth2::Client<
    BasicErrorResponse,
    Tokens,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
    Auth,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    Token,
>;

impl Identity {
    pub fn is_known_as(&self, id: &str) -> bool {
        self.id_at_provider == id || self.person.id.as_deref() == Some(id)
    }
}

impl Provider {
    pub fn new(sign_in: &SignIn, config: &Config, redirect: String) -> Result<Self> {
        let forge = sign_in
            .forge(config)
            .map(|name| (name.clone(), &config.forges[name]));
        let mut ca_file = sign_in.ca_file.as_deref();
        let (url, kind) = match (&sign_in.issuer, forge) {
            (Some(issuer), forge) => {
                let mapping = sign_in.login_claim.clone().zip(forge);
                let mapping = mapping.map(|(claim, (forge, config))| LoginClaim {
                    claim,
                    forge,
                    forge_url: config.web().to_owned(),
                });
                (issuer.clone(), Kind::OpenId(mapping))
            }
            (None, Some((name, forge))) => {
                ca_file = ca_file.or(forge.ca_file.as_deref());
                (forge.web().to_owned(), Kind::Forge(name, forge.oauth()))
            }
            (None, None) => return Err("a [[console.sign_in]] has no forge".to_owned()),
        };
        let secret = sign_in.client_secret_file.as_ref();
        let secret = secret.map(|path| secret_file::read(path, SignIn::SECRET_KEY));
        Ok(Self {
            label: Endpoint::parse(&url)?.authority,
            http: Http::new(&url, ca_file, SignIn::CA_KEY)?,
            client_id: ClientId::new(sign_in.client_id.clone()),
            client_secret: secret.transpose()?.map(ClientSecret::new),
            redirect: RedirectUrl::new(redirect).map_err(describe)?,
            url,
            kind,
        })
    }

    /// Returns the address to send the browser to.
    pub(super) async fn begin(&self, state: &str) -> Result<(String, Challenge)> {
        let (client, metadata) = self.connect().await?;
        let (pkce, verifier) = PkceCodeChallenge::new_random_sha256();
        let nonce = Nonce::new_random();
        let scopes = match &self.kind {
            Kind::Forge(_, endpoints) => endpoints.scopes,
            Kind::OpenId(_) => &["openid", "profile"],
        };
        let mut request = (client.authorize_url(|| CsrfToken::new(state.to_owned())))
            .set_pkce_challenge(pkce)
            .add_scopes(scopes.iter().map(|scope| Scope::new((*scope).to_owned())));
        if metadata.is_some() {
            request = request.add_extra_param("nonce", nonce.secret().clone());
        }
        let verifier = verifier.into_secret();
        Ok((request.url().0.into(), Challenge { verifier, nonce }))
    }

    pub(super) async fn finish(
        &self,
        code: String,
        challenge: &Challenge,
        directory: &Directory,
    ) -> Result<(Identity, Grant)> {
        let (client, metadata) = self.connect().await?;
        let exchange = (client.exchange_code(AuthorizationCode::new(code)))
            .set_pkce_verifier(PkceCodeVerifier::new(challenge.verifier.clone()));
        let tokens = exchange.request_async(&self.http).await.map_err(describe)?;
        let identity = match (&self.kind, metadata) {
            (Kind::Forge(name, _), _) => {
                let forge = &directory.forge(name).forge;
                let account = forge
                    .signed_in_account(tokens.access_token().secret())
                    .await;
                let account = account
                    .map_err(describe)?
                    .ok_or("the forge refused its own token")?;
                self.identity(
                    account.id.to_string(),
                    &account.login.clone(),
                    Some((name, &self.url, account)),
                )
            }
            (Kind::OpenId(mapping), metadata) => {
                let metadata = metadata.ok_or("the provider has no metadata")?;
                let claims = self.claims(metadata, &tokens, &challenge.nonce).await?;
                let claim = |name: &str| claims.get(name).and_then(Value::as_str);
                let subject = claim("sub").ok_or("the provider names no subject")?;
                let name = claim("preferred_username").or(claim("name"));
                let account = match mapping {
                    Some(mapping) => mapping.account(claim(&mapping.claim), directory).await?,
                    None => None,
                };
                self.identity(subject.to_owned(), name.unwrap_or(subject), account)
            }
        };
        let grant = Grant {
            access: tokens.access_token().clone(),
            refresh: tokens.refresh_token().cloned(),
        };
        Ok((identity, grant))
    }

    /// False once the account is blocked, or has revoked its grant. It renews an expired token.
    pub(super) async fn still_knows(
        &self,
        identity: &Identity,
        grant: &mut Grant,
        directory: &Directory,
    ) -> Result<bool> {
        let (client, metadata) = self.connect().await?;
        let accepts = async |token: AccessToken| match (&self.kind, metadata.clone()) {
            (Kind::Forge(name, _), _) => {
                let account = directory
                    .forge(name)
                    .forge
                    .signed_in_account(token.secret());
                let account = account.await.map_err(describe)?;
                // After a change of login, the forge would be asked about someone else.
                Ok(account.as_ref() == identity.account.as_ref().map(|it| &it.1))
            }
            (_, Some(metadata)) if metadata.userinfo_endpoint().is_some() => {
                let claims = self.user_info(metadata, token, &identity.subject).await;
                claims.map(|claims| claims.is_some())
            }
            _ => Ok(true),
        };
        if accepts(grant.access.clone()).await? {
            return Ok(true);
        }
        let Some(refresh) = grant.refresh.clone() else {
            return Ok(false);
        };
        match client
            .exchange_refresh_token(&refresh)
            .request_async(&self.http)
            .await
        {
            Ok(tokens) => {
                grant.access = tokens.access_token().clone();
                grant.refresh = tokens.refresh_token().cloned().or(Some(refresh));
                accepts(grant.access.clone()).await
            }
            Err(fault @ RequestTokenError::Request(_)) => Err(describe(fault)),
            Err(_) => Ok(false),
        }
    }

    fn identity(
        &self,
        subject: String,
        name: &str,
        account: Option<(&String, &String, Account)>,
    ) -> Identity {
        let id_at_provider = stable_id(&self.url, &subject);
        let (name, id) = match &account {
            Some((_, url, account)) => (account.login.clone(), stable_id(url, account.id)),
            None => (one_line(name, MAX_NAME_CHARS), id_at_provider.clone()),
        };
        Identity {
            person: Person { name, id: Some(id) },
            account: account.map(|(forge, _, account)| (forge.clone(), account)),
            subject,
            id_at_provider,
        }
    }

    /// An OpenID provider's metadata is read each time, since its keys change.
    async fn connect(&self) -> Result<(OAuthClient, Option<CoreProviderMetadata>)> {
        let mut client = OAuthClient::<_, _>::new(self.client_id.clone());
        client = client.set_redirect_uri(self.redirect.clone());
        if let Some(secret) = &self.client_secret {
            client = client.set_client_secret(secret.clone());
        }
        if let Kind::Forge(_, endpoints) = &self.kind {
            let client = (client.set_auth_type(AuthType::RequestBody))
                .set_auth_uri(AuthUrl::new(endpoints.authorize.clone()).map_err(describe)?)
                .set_token_uri(TokenUrl::new(endpoints.token.clone()).map_err(describe)?);
            return Ok((client, None));
        }
        let issuer = IssuerUrl::new(self.url.clone()).map_err(describe)?;
        let metadata = CoreProviderMetadata::discover_async(issuer, &self.http).await;
        let metadata = metadata.map_err(describe)?;
        let token_url = metadata
            .token_endpoint()
            .ok_or("the provider has no token endpoint")?;
        let client = (client.set_auth_uri(metadata.authorization_endpoint().clone()))
            .set_token_uri(token_url.clone());
        Ok((client, Some(metadata)))
    }

    /// Checks the ID token's signature, issuer, audience, time and nonce. Some providers have a
    /// claim only there, and others only at their user info endpoint.
    async fn claims(
        &self,
        metadata: CoreProviderMetadata,
        tokens: &Tokens,
        nonce: &Nonce,
    ) -> Result<Value> {
        let id_token = tokens.extra_fields().id_token.as_ref();
        let id_token: SignedClaims =
            (id_token.ok_or("the provider sent no ID token")?.parse()).map_err(describe)?;
        let client = CoreClient::from_provider_metadata(
            metadata.clone(),
            self.client_id.clone(),
            self.client_secret.clone(),
        );
        let claims = id_token
            .claims(&client.id_token_verifier(), nonce)
            .map_err(describe)?;
        let mut all = serde_json::to_value(claims).map_err(describe)?;
        if metadata.userinfo_endpoint().is_some() {
            let info = self.user_info(metadata, tokens.access_token().clone(), claims.subject());
            let info = info.await?.ok_or("the provider refused its own token")?;
            for (name, value) in info.as_object().into_iter().flatten() {
                if all[name].is_null() {
                    all[name] = value.clone();
                }
            }
        }
        Ok(all)
    }

    /// Nothing, if the provider refuses the token.
    async fn user_info(
        &self,
        metadata: CoreProviderMetadata,
        token: AccessToken,
        subject: &str,
    ) -> Result<Option<Value>> {
        let client = CoreClient::from_provider_metadata(metadata, self.client_id.clone(), None);
        let subject = SubjectIdentifier::new(subject.to_owned());
        let request = client.user_info(token, Some(subject)).map_err(describe)?;
        let claims: std::result::Result<UserInfoClaims<OtherClaims, CoreGenderClaim>, _> =
            request.request_async(&self.http).await;
        match claims {
            Ok(claims) => serde_json::to_value(claims).map(Some).map_err(describe),
            Err(fault @ UserInfoError::Request(_)) => Err(describe(fault)),
            // Gitea answers a blocked account with a page, and no error status.
            Err(refusal) => {
                tracing::info!("console: {}", one_line(&describe(refusal), 300));
                Ok(None)
            }
        }
    }
}

impl LoginClaim {
    /// The forge's name and address, and the account there that has this login.
    async fn account(
        &self,
        login: Option<&str>,
        directory: &Directory,
    ) -> Result<Option<(&String, &String, Account)>> {
        let watched = directory.forge(&self.forge);
        let account = match login.zip(watched.repos.first()) {
            Some((login, repo)) => watched.forge.account(repo, login).await.map_err(describe)?,
            None => None,
        };
        if account.is_none() {
            let (claim, login) = (&self.claim, login.map(|it| one_line(it, MAX_NAME_CHARS)));
            tracing::warn!(
                "console: the claim {claim:?} is {login:?}, which is nobody on the forge"
            );
        }
        Ok(account.map(|account| (&self.forge, &self.forge_url, account)))
    }
}

/// An error with its causes. None of them quotes a reply, which could hold a token.
fn describe(error: impl std::error::Error) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.fold(format!("cannot sign in: {error}"), |text, cause| {
        format!("{text}: {cause}")
    })
}
