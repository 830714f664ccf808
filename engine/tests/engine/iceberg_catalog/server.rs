//! An HTTP server on loopback that answers as a test tells it to.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) method: String,
    /// With its escapes.
    pub(crate) path: String,
    query: String,
    headers: HashMap<String, String>,
    pub(crate) body: Vec<u8>,
}

impl Request {
    /// Empty if there is none.
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    /// From the query, or from a form in the body.
    pub(crate) fn parameter(&self, name: &str) -> Option<String> {
        let pairs = url::form_urlencoded::parse(self.query.as_bytes());
        let mut pairs = pairs.chain(url::form_urlencoded::parse(&self.body));
        Some(pairs.find(|(key, _)| key == name)?.1.into_owned())
    }

    pub(crate) fn segments(&self) -> Vec<String> {
        let decoded = |segment: &str| percent_decode_str(segment).decode_utf8_lossy().into_owned();
        self.path.split('/').skip(1).map(decoded).collect()
    }
}

pub(crate) struct Reply {
    /// With 0 the server hangs up.
    pub(crate) status: u16,
    pub(crate) headers: Vec<(&'static str, String)>,
    pub(crate) body: Vec<u8>,
}

impl Reply {
    pub(crate) fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        let (headers, body) = (vec![], body.into());
        Self {
            status,
            headers,
            body,
        }
    }

    pub(crate) fn json(body: Value) -> Self {
        Self::new(200, body.to_string())
    }

    /// As a catalog words it.
    pub(crate) fn error(status: u16, message: &str) -> Self {
        let error = json!({"error": {"message": message, "type": "Exception", "code": status}});
        Self::new(status, error.to_string())
    }

    pub(crate) fn with(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }
}

type Answer = dyn Fn(&Request) -> Reply + Send + Sync;

#[derive(Clone)]
pub(crate) struct Server {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<Request>>>,
    answer: Arc<Answer>,
}

impl Server {
    pub(crate) fn start(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
            answer: Arc::new(answer),
        };
        let listening = server.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let server = listening.clone();
                std::thread::spawn(move || server.serve(&socket));
            }
        });
        server
    }

    /// Those since the last call.
    pub(crate) fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut *self.requests.lock())
    }

    /// What it would answer to `request`.
    pub(crate) fn answer(&self, request: &Request) -> Reply {
        (self.answer)(request)
    }

    fn serve(&self, mut socket: &TcpStream) -> io::Result<()> {
        let request = receive(socket)?;
        self.requests.lock().push(request.clone());
        let reply = self.answer(&request);
        if reply.status == 0 {
            return Ok(());
        }
        let mut head = format!("HTTP/1.1 {} X\r\nconnection: close\r\n", reply.status);
        for (name, value) in &reply.headers {
            head += &format!("{name}: {value}\r\n");
        }
        head += &format!("content-length: {}\r\n\r\n", reply.body.len());
        let body = match request.method.as_str() {
            "HEAD" => &[][..],
            _ => reply.body.as_slice(),
        };
        socket.write_all(&[head.as_bytes(), body].concat())
    }
}

fn receive(socket: &TcpStream) -> io::Result<Request> {
    let mut reader = BufReader::new(socket);
    let lines = (&mut reader).lines().map_while(Result::ok);
    let lines: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let (first, headers) = lines.split_first().ok_or(io::ErrorKind::UnexpectedEof)?;
    let headers = headers.iter().filter_map(|line| line.split_once(": "));
    let mut words = first.split(' ');
    let (method, target) = (words.next().unwrap(), words.next().unwrap());
    // A proxy is sent the whole URL.
    let target = match target.strip_prefix("http://") {
        Some(rest) => &rest[rest.find('/').unwrap()..],
        None => target,
    };
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let mut request = Request {
        method: method.to_owned(),
        path: path.to_owned(),
        query: query.to_owned(),
        headers: (headers.map(|(name, value)| (name.to_lowercase(), value.to_owned()))).collect(),
        body: vec![],
    };
    let length = request.header("content-length").parse().unwrap_or(0);
    reader.take(length).read_to_end(&mut request.body)?;
    Ok(request)
}
