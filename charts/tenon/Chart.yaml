apiVersion: v2
name: tenon
description: Functions for many tenants, compatible with Fission
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
home: https://github.com/tenon-faas/tenon
keywords: [serverless, functions, fission, multi-tenant]
