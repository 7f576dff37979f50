name: Deploy Terraform

on:
  pull_request:
    paths: ["infra/terraform/<PROJECT>/**"]
  push:
    branches: ["<BRANCH>"]
    paths: ["infra/terraform/<PROJECT>/**"]
  workflow_dispatch:
    inputs:
      project:
        description: A folder of infra/terraform
        required: true
        default: "<PROJECT>"
      environment:
        description: Where to deploy
        type: choice
        options: [dev, staging, prod]
        default: dev

permissions:
  contents: read
  id-token: write

# Inputs reach the scripts as variables, never as script text.
env:
  PROJECT: ${{ inputs.project || '<PROJECT>' }}
  ENVIRONMENT: ${{ inputs.environment || 'dev' }}
  ARM_USE_OIDC: "true"
  ARM_TENANT_ID: ${{ secrets.AZURE_TENANT_ID }}
  ARM_SUBSCRIPTION_ID: ${{ secrets.AZURE_SUBSCRIPTION_ID }}
  TF_INPUT: "false"
  # A plan file holds secrets, so only a digest of its resources, actions and new values passes between the jobs.
  CHANGES: '[.resource_changes[]? | select(.change.actions != ["no-op"]) | [.address, .change.actions, .change.after]] | sort'

defaults:
  run:
    shell: bash

jobs:
  # A plan reads the state, which holds secrets, and a pull request runs code that nobody has reviewed. So it gets no plan.
  validate:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: hashicorp/setup-terraform@dfe3c3f87815947d99a8997f908cb6525fc44e9e # v4.0.1
        with:
          terraform_wrapper: false
      - name: Validate
        run: |
          cd "infra/terraform/$PROJECT"
          terraform init -backend=false
          terraform validate

  preview:
    if: github.event_name != 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    outputs:
      digest: ${{ steps.plan.outputs.digest }}
    env:
      ARM_CLIENT_ID: ${{ secrets.AZURE_PLANNER_CLIENT_ID }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Check the project's name
        run: |
          if [[ ! "$PROJECT" =~ ^[a-z][a-z0-9-]*$ || ! -d "infra/terraform/$PROJECT" ]]; then
            echo '::error::The project must be the name of a folder in infra/terraform.'
            exit 1
          fi
      - uses: hashicorp/setup-terraform@dfe3c3f87815947d99a8997f908cb6525fc44e9e # v4.0.1
        with:
          terraform_wrapper: false
      - uses: Azure/login@f5d393ae46f8fde4be8b75f32e3fc50e654ad0ca # v3.0.1
        with:
          client-id: ${{ secrets.AZURE_PLANNER_CLIENT_ID }}
          tenant-id: ${{ secrets.AZURE_TENANT_ID }}
          subscription-id: ${{ secrets.AZURE_SUBSCRIPTION_ID }}
      - name: Plan
        id: plan
        run: |
          cd "infra/terraform/$PROJECT"
          terraform init -backend-config="key=$PROJECT/$ENVIRONMENT.tfstate"
          terraform plan -lock=false -var-file="$ENVIRONMENT.tfvars" -out="$RUNNER_TEMP/plan"
          digest=$(terraform show -json "$RUNNER_TEMP/plan" | jq --sort-keys "$CHANGES" | sha256sum | cut -c1-64)
          echo "digest=$digest" >> "$GITHUB_OUTPUT"
          terraform show -no-color "$RUNNER_TEMP/plan" | sed 's/^/    /' >> "$GITHUB_STEP_SUMMARY"

  deploy:
    if: github.event_name != 'pull_request'
    needs: preview
    runs-on: ubuntu-latest
    timeout-minutes: 120
    # The environment's reviewers see the preview in the run's summary before this job starts.
    environment: ${{ inputs.environment || 'dev' }}
    concurrency: terraform-${{ inputs.project || '<PROJECT>' }}-${{ inputs.environment || 'dev' }}
    env:
      ARM_CLIENT_ID: ${{ secrets.AZURE_CLIENT_ID }}
      PREVIEWED: ${{ needs.preview.outputs.digest }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: hashicorp/setup-terraform@dfe3c3f87815947d99a8997f908cb6525fc44e9e # v4.0.1
        with:
          terraform_wrapper: false
      - uses: Azure/login@f5d393ae46f8fde4be8b75f32e3fc50e654ad0ca # v3.0.1
        with:
          client-id: ${{ secrets.AZURE_CLIENT_ID }}
          tenant-id: ${{ secrets.AZURE_TENANT_ID }}
          subscription-id: ${{ secrets.AZURE_SUBSCRIPTION_ID }}
      - name: Apply
        run: |
          cd "infra/terraform/$PROJECT"
          terraform init -backend-config="key=$PROJECT/$ENVIRONMENT.tfstate"
          terraform plan -var-file="$ENVIRONMENT.tfvars" -out="$RUNNER_TEMP/plan"
          digest=$(terraform show -json "$RUNNER_TEMP/plan" | jq --sort-keys "$CHANGES" | sha256sum | cut -c1-64)
          if [[ "$digest" != "$PREVIEWED" ]]; then
            echo '::error::The plan has changed since its preview. Run the workflow again.'
            exit 1
          fi
          terraform apply "$RUNNER_TEMP/plan"
