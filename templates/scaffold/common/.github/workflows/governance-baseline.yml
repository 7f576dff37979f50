name: Governance baseline

on:
  schedule:
    - cron: "0 5 * * 1"
  workflow_dispatch:

permissions:
  contents: write
  pull-requests: write
  id-token: write

concurrency: governance-baseline

jobs:
  capture:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - name: Keep the baseline out of a public repository
        if: vars.PUBLISH_POLICY_BASELINE != 'true'
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          if [[ "$(gh api "repos/$GITHUB_REPOSITORY" --jq .private)" != true ]]; then
            echo '::error::The baseline shows what is exempt from policy. To publish it, set the variable PUBLISH_POLICY_BASELINE to true.'
            exit 1
          fi
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
      - uses: Azure/login@f5d393ae46f8fde4be8b75f32e3fc50e654ad0ca # v3.0.1
        with:
          client-id: ${{ secrets.AZURE_READER_CLIENT_ID }}
          tenant-id: ${{ secrets.AZURE_TENANT_ID }}
          subscription-id: ${{ secrets.AZURE_SUBSCRIPTION_ID }}
      - name: Capture the policies in force
        shell: pwsh
        run: ./scripts/Get-PolicyBaseline.ps1
      - name: Open a pull request on drift
        shell: bash
        env:
          GH_TOKEN: ${{ github.token }}
          DRIFT: governance/policy-baseline
        run: |
          git add infra/policy-baseline.json
          if git diff --cached --quiet; then exit 0; fi
          git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit --message 'Update the Azure Policy baseline'
          git push --force origin "HEAD:refs/heads/$DRIFT"
          open=$(gh pr list --head "$DRIFT" --json isCrossRepository --jq 'map(select(.isCrossRepository | not)) | length')
          if [[ "$open" == 0 ]]; then
            gh pr create --head "$DRIFT" --base "$GITHUB_REF_NAME" --title 'Azure Policy has drifted from the baseline' \
              --body 'The assignments or exemptions in force have changed. Merge this to accept them.'
          fi
