package wire

import "time"

// A Credential is a header that Tenon adds to a tenant's HTTPS requests to one host. Its value never comes out.
type Credential struct {
	Host    string `json:"host" doc:"With its port, unless that is 443"`
	Header  string `json:"header"`
	Allowed bool   `json:"allowed" doc:"Whether the tenant's egress may let its code reach the host. A credential opens nothing"`
}

// A CredentialRequest has a credential's value.
type CredentialRequest struct {
	Value string `json:"value" minLength:"1" maxLength:"4096" doc:"All of the header's value, such as Bearer and a key"`
}

// An OutboundHost counts a tenant's connections to one host, since the tenant joined or the server started.
type OutboundHost struct {
	Host          string    `json:"host" doc:"A name or an address, with its port unless only the name was looked up"`
	Connections   int64     `json:"connections"`
	BytesSent     int64     `json:"bytesSent" doc:"By the connections that have ended"`
	BytesReceived int64     `json:"bytesReceived" doc:"Likewise"`
	Refused       int64     `json:"refused"`
	LastRefusal   string    `json:"lastRefusal,omitempty"`
	LastAt        time.Time `json:"lastAt"`
}
