apiVersion: v2
name: holdfast
description: A GitOps reconciler that serves Flux's APIs and never loses an object
version: 0.1.0
appVersion: 0.1.0
