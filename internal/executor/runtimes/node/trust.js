// Has a runtime that was started for no tenant trust its tenant's CA, as NODE_EXTRA_CA_CERTS would at a start.
"use strict";

const fs = require("node:fs");
const tls = require("node:tls");

/** @param {string} file */
function trust(file) {
  const ca = fs.readFileSync(file, "utf8");
  const { getCACertificates, setDefaultCACertificates } = Object(tls);
  if (setDefaultCACertificates) {
    setDefaultCACertificates([...getCACertificates("default"), ca]);
    return;
  }
  // Before Node 22.19, only each connection's own context takes another certificate.
  const { createSecureContext } = tls;
  tls.createSecureContext = (options) => {
    const secure = createSecureContext(options);
    if (!options?.ca) secure.context.addCACert(ca);
    return secure;
  };
}

module.exports = { trust };
