resources:
  - release.yaml
replacements:
  # The version in the name becomes the last part of the link to the notes.
  - source: {kind: Release, fieldPath: metadata.name, options: {delimiter: "-", index: 1}}
    targets:
      - select: {kind: Release}
        fieldPaths: ["metadata.annotations.[example.com/notes]"]
        options: {create: true}
