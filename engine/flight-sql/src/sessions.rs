//! Sign-in, and each client's own state.
//!
//! A password's handshake gives a token that names a session. A client that makes
//! no handshake has one session for each connection.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::HeaderMap;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use bytes::Bytes;
use nearside::{Nearside, Security};
use nearside_rpc::Caller;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tonic::{Request, Status};

use crate::Users;
use crate::failure::Outcome;
use crate::statements::{Prepared, Ready};
use crate::users::User;

const MOST_SESSIONS: usize = 1000;
/// Of a session's prepared statements, and of its results that have not been fetched.
const MOST_HANDLES: usize = 256;
/// Each takes 19 MiB and a core.
const PASSWORD_CHECKS_AT_ONCE: usize = 2;

pub(crate) struct Session {
    pub(crate) user: User,
    pub(crate) nearside: Nearside,
    pub(crate) prepared: Mutex<Handles<Prepared>>,
    pub(crate) ready: Mutex<Handles<Ready>>,
    key: Key,
    last_use: Mutex<(Instant, Caller)>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Token(Vec<u8>),
    Connection(u64),
}

/// Values by a name that cannot be guessed. The least recently used makes room for a new one.
pub(crate) struct Handles<T>(VecDeque<(Bytes, T)>);

fn random_name() -> String {
    format!("{:032x}", rand::random::<u128>())
}

impl<T> Handles<T> {
    pub(crate) fn add(&mut self, value: T) -> Bytes {
        let handle = Bytes::from(random_name());
        self.0.truncate(MOST_HANDLES - 1);
        self.0.push_front((handle.clone(), value));
        handle
    }

    pub(crate) fn get(&mut self, handle: &Bytes) -> Option<&mut T> {
        let value = self.take(handle)?;
        self.0.push_front((handle.clone(), value));
        self.0.front_mut().map(|(_, value)| value)
    }

    pub(crate) fn take(&mut self, handle: &Bytes) -> Option<T> {
        let position = self.0.iter().position(|(other, _)| other == handle)?;
        self.0.remove(position).map(|(_, value)| value)
    }
}

pub(crate) struct Sessions {
    root: Nearside,
    security: Security,
    users: Arc<Users>,
    password_checks: Arc<Semaphore>,
    timeout: Duration,
    open: Mutex<HashMap<Key, Arc<Session>>>,
    /// Connections that have yet to be told that their session expired.
    expired: Mutex<HashMap<u64, Caller>>,
}

enum Credentials<'a> {
    None,
    Password(String, Vec<u8>),
    Token(&'a [u8]),
}

fn credentials(headers: &HeaderMap) -> Credentials<'_> {
    let header = headers
        .get("authorization")
        .and_then(|header| header.to_str().ok());
    let password = |encoded: &str| {
        let pair = STANDARD_NO_PAD.decode(encoded.trim_end_matches('=')).ok()?;
        let (name, password) = pair.split_at(pair.iter().position(|&byte| byte == b':')?);
        Some(Credentials::Password(
            String::from_utf8_lossy(name).into(),
            password[1..].to_vec(),
        ))
    };
    match header.and_then(|header| header.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
            Credentials::Token(token.as_bytes())
        }
        Some((scheme, pair)) if scheme.eq_ignore_ascii_case("basic") => {
            password(pair).unwrap_or(Credentials::None)
        }
        _ => Credentials::None,
    }
}

fn caller<T>(request: &Request<T>) -> Outcome<Caller> {
    let caller = Caller::of(request.extensions()).cloned();
    caller.ok_or_else(|| Status::internal("the request came by no connection"))
}

impl Sessions {
    pub(crate) fn new(root: Nearside, security: Security, users: Users, timeout: Duration) -> Self {
        Self {
            root,
            security,
            users: Arc::new(users),
            password_checks: Arc::new(Semaphore::new(PASSWORD_CHECKS_AT_ONCE)),
            timeout,
            open: Mutex::default(),
            expired: Mutex::default(),
        }
    }

    pub(crate) fn has_sign_in(&self) -> bool {
        self.security.has_token() || !self.users.is_empty()
    }

    pub(crate) fn count(&self) -> usize {
        self.open.lock().len()
    }

    /// Who sent `headers`, by a password or the server's token.
    pub(crate) async fn user(&self, headers: &HeaderMap) -> Outcome<User> {
        let refusal = match credentials(headers) {
            _ if !self.has_sign_in() => return Ok(User::read_only("anonymous")),
            Credentials::Token(token) if self.security.is_token(token) => {
                return Ok(User::read_only("token"));
            }
            // A browser, and many a tool, has no other place for a token.
            Credentials::Password(_, token) if self.security.is_token(&token) => {
                return Ok(User::read_only("token"));
            }
            Credentials::Password(name, password) => {
                let (users, turn) = (
                    self.users.clone(),
                    self.password_checks.clone().acquire_owned().await,
                );
                let check = tokio::task::spawn_blocking(move || {
                    let _turn = turn;
                    let user = users.verify(&name, &password);
                    if user.is_none() {
                        log::warn!("a sign-in was refused: a wrong user or password");
                    }
                    user
                });
                if let Ok(Some(user)) = check.await {
                    return Ok(user);
                }
                "the user or password is wrong"
            }
            Credentials::Token(_) => {
                "the token is wrong, or its session has expired; sign in again"
            }
            Credentials::None => "sign in with a user and password, or a token",
        };
        Err(Status::unauthenticated(refusal))
    }

    /// Opens a session, and returns the token that names it.
    pub(crate) async fn sign_in(&self, request: Request<()>) -> Outcome<String> {
        let user = self.user(request.metadata().as_ref()).await?;
        let token = random_name();
        self.start(Key::Token(token.clone().into()), user, caller(&request)?)?;
        Ok(token)
    }

    /// The session of a call, and what it asks.
    pub(crate) async fn of<T>(&self, request: Request<T>) -> Outcome<(Arc<Session>, T)> {
        let caller = caller(&request)?;
        let (metadata, _, message) = request.into_parts();
        let resume = |key: Key| {
            let session = self.open.lock().get(&key).cloned()?;
            *session.last_use.lock() = (Instant::now(), caller.clone());
            Some(session)
        };
        if let Credentials::Token(token) = credentials(metadata.as_ref()) {
            if let Some(session) = resume(Key::Token(token.to_vec())) {
                return Ok((session, message));
            }
            if !self.has_sign_in() && self.expired.lock().contains_key(&caller.number()) {
                return Err(Status::unauthenticated(
                    "the session has expired; sign in again",
                ));
            }
        }

        let user = self.user(metadata.as_ref()).await?;
        if self.expired.lock().remove(&caller.number()).is_some() {
            return Err(Status::failed_precondition(
                "the session expired, with its settings and temporary views; the next statement starts a new one",
            ));
        }
        let key = Key::Connection(caller.number());
        let same_user = |session: &Arc<Session>| {
            session.user.name == user.name && session.user.access == user.access
        };
        match resume(key.clone()).filter(same_user) {
            Some(session) => Ok((session, message)),
            None => Ok((self.start(key, user, caller)?, message)),
        }
    }

    fn start(&self, key: Key, user: User, caller: Caller) -> Outcome<Arc<Session>> {
        let session = Arc::new(Session {
            nearside: self.root.connection(user.access),
            user,
            prepared: Mutex::new(Handles(VecDeque::new())),
            ready: Mutex::new(Handles(VecDeque::new())),
            key: key.clone(),
            last_use: Mutex::new((Instant::now(), caller)),
        });
        let mut open = self.open.lock();
        if open.len() >= MOST_SESSIONS {
            // Most clients leave without closing their session.
            let left = open
                .values()
                .filter(|session| !session.last_use.lock().1.is_connected());
            let oldest = left.min_by_key(|session| session.last_use.lock().0);
            let oldest = oldest.map(|session| session.key.clone());
            let full = || {
                Status::resource_exhausted(format!(
                    "the server has {MOST_SESSIONS} sessions, its limit"
                ))
            };
            open.remove(&oldest.ok_or_else(full)?);
        }
        open.insert(key, session.clone());
        Ok(session)
    }

    pub(crate) fn close(&self, session: &Session) {
        self.open.lock().remove(&session.key);
    }

    /// Ends the sessions that have been idle for too long, or whose only way in has closed.
    pub(crate) fn sweep(&self) {
        let mut expired = self.expired.lock();
        self.open.lock().retain(|key, session| {
            // A call in progress holds its session.
            let is_busy = Arc::strong_count(session) > 1;
            let (used, caller) = &mut *session.last_use.lock();
            if is_busy {
                *used = Instant::now();
            }
            let has_expired = used.elapsed() > self.timeout;
            if has_expired {
                expired.insert(caller.number(), caller.clone());
            }
            !has_expired && (matches!(key, Key::Token(_)) || caller.is_connected())
        });
        expired.retain(|_, caller| caller.is_connected());
    }
}
