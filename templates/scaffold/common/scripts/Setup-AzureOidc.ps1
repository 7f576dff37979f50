#Requires -Version 7.4
<#
.SYNOPSIS
Lets this repository's workflows sign in to Azure through OIDC. It creates no password, and can be run again.

.DESCRIPTION
Run it in the repository after "az login" and "gh auth login". It makes two Entra apps. The deployer is Contributor, and
signs in only from the environments dev, staging and prod. The reader serves previews and the policy baseline, since a
pull request runs code that nobody has reviewed yet. With -StateAccount a third app, the planner, may read Terraform's
state, and signs in only from the default branch.

.PARAMETER ManagementGroupId
The apps become Reader here, to see inherited policy.

.PARAMETER StateAccount
The storage account that holds Terraform's state, in a container named tfstate.
#>
[CmdletBinding(SupportsShouldProcess, ConfirmImpact = 'High')]
param(
    [Parameter(Mandatory)] [guid] $SubscriptionId,
    [ValidatePattern('^[\w.-]{1,90}$')] [string] $ManagementGroupId,
    [ValidatePattern('^[a-z0-9]{3,24}$')] [string] $StateAccount
)

$ErrorActionPreference = 'Stop'
$PSNativeCommandUseErrorActionPreference = $true

$branch = '<BRANCH>'
$environments = 'dev', 'staging', 'prod'
$subscription = "/subscriptions/$SubscriptionId"
$repository = gh repo view --json nameWithOwner --jq .nameWithOwner
# The subject of a token may hold ids as well as names, so GitHub is asked for it.
$claims = gh api "repos/$repository/actions/oidc/customization/sub" | ConvertFrom-Json
if (-not $claims.use_default) { throw "$repository has its own OIDC subject template. Add its credentials by hand." }
$prefix = $claims.sub_claim_prefix ?? "repo:$repository"

if (-not $PSCmdlet.ShouldProcess($subscription, "Let the workflows of $repository read it and deploy to it")) { return }
$ConfirmPreference = 'None'
az account set --subscription $SubscriptionId

# JSON goes through a file, because its quotes do not survive az.cmd on Windows.
function Invoke-AzWithJson([hashtable] $Value, [string[]] $Arguments) {
    $file = New-TemporaryFile
    try {
        ConvertTo-Json $Value | Set-Content $file
        az @Arguments "@$file" --output none
    }
    finally { Remove-Item $file }
}

function Register-App([string] $Purpose, [hashtable] $Subjects) {
    $name = "github-$($repository -replace '/', '-')-$Purpose"
    # Anyone in the tenant can register a name, so only an app that you own is used again.
    $appId = (az ad app list --show-mine --output json | ConvertFrom-Json | Where-Object displayName -EQ $name | Select-Object -First 1).appId
    if (-not $appId) {
        if (az ad app list --display-name $name --output json | ConvertFrom-Json) {
            throw "An app named $name exists and you do not own it. Become its owner, or have it renamed."
        }
        $appId = az ad app create --display-name $name --query appId --output tsv
        az ad app owner add --id $appId --owner-object-id (az ad signed-in-user show --query id --output tsv)
    }
    $principal = (az ad sp list --spn $appId --output json | ConvertFrom-Json).id ?? (az ad sp create --id $appId --query id --output tsv)
    $known = az ad app federated-credential list --id $appId --output json | ConvertFrom-Json
    foreach ($key in $Subjects.Keys) {
        $subject = "${prefix}:$($Subjects[$key])"
        $old = $known | Where-Object name -EQ $key
        if ($old.subject -ceq $subject) { continue }
        if ($old) { az ad app federated-credential delete --id $appId --federated-credential-id $old.id }
        $credential = @{ name = $key; subject = $subject; issuer = 'https://token.actions.githubusercontent.com'; audiences = @('api://AzureADTokenExchange') }
        Invoke-AzWithJson $credential ad, app, federated-credential, create, --id, $appId, --parameters
    }
    @{ AppId = $appId; Principal = $principal }
}

function Grant-Role([hashtable] $App, [string] $Role, [string] $Scope) {
    az role assignment create --assignee-object-id $App.Principal --assignee-principal-type ServicePrincipal --role $Role --scope $Scope --output none
}

# The environments come first: one that a workflow creates by naming it would admit any branch.
$existing = gh api "repos/$repository/environments" --paginate --jq '.environments[].name'
$me = gh api user --jq .id
foreach ($name in $environments) {
    if ($existing -contains $name) {
        Write-Warning "The environment $name exists and is left as it is. Check that only $branch may deploy to it."
        continue
    }
    $rules = @{ deployment_branch_policy = @{ protected_branches = $false; custom_branch_policies = $true } }
    if ($name -ne 'dev') { $rules.reviewers = @(@{ type = 'User'; id = [long] $me }) }
    ConvertTo-Json $rules -Depth 5 | gh api --method PUT "repos/$repository/environments/$name" --input - --silent
    gh api --method POST "repos/$repository/environments/$name/deployment-branch-policies" --raw-field "name=$branch" --silent
}

$deploySubjects = @{}
foreach ($name in $environments) { $deploySubjects[$name] = "environment:$name" }
$deployer = Register-App deployer $deploySubjects
$reader = Register-App reader @{ 'pull-request' = 'pull_request'; 'default-branch' = "ref:refs/heads/$branch" }

$planner = if ($StateAccount) { Register-App planner @{ 'default-branch' = "ref:refs/heads/$branch" } }

# Reader alone may not ask for a what-if.
$previewer = "Deployment Previewer $SubscriptionId"
if (-not (az role definition list --name $previewer --scope $subscription --output json | ConvertFrom-Json)) {
    $actions = '*/read', 'Microsoft.Resources/deployments/whatIf/action', 'Microsoft.Resources/deployments/validate/action'
    $role = @{ Name = $previewer; Description = 'Reads, and previews deployments.'; Actions = $actions; AssignableScopes = @($subscription) }
    Invoke-AzWithJson $role role, definition, create, --role-definition
}

Grant-Role $deployer Contributor $subscription
if ($ManagementGroupId) {
    foreach ($app in $deployer, $reader, $planner | Where-Object { $_ }) { Grant-Role $app Reader "/providers/Microsoft.Management/managementGroups/$ManagementGroupId" }
}
if ($StateAccount) {
    $container = "$(az storage account show --name $StateAccount --query id --output tsv)/blobServices/default/containers/tfstate"
    Grant-Role $deployer 'Storage Blob Data Contributor' $container
    Grant-Role $planner 'Storage Blob Data Reader' $container
    Grant-Role $planner Reader $subscription
}
Grant-Role $reader $previewer $subscription

$secrets = [ordered]@{
    AZURE_CLIENT_ID        = $deployer.AppId
    AZURE_READER_CLIENT_ID = $reader.AppId
    AZURE_TENANT_ID        = az account show --query tenantId --output tsv
    AZURE_SUBSCRIPTION_ID  = "$SubscriptionId"
}
if ($planner) { $secrets.AZURE_PLANNER_CLIENT_ID = $planner.AppId }
foreach ($name in $secrets.Keys) { gh secret set $name --repo $repository --body $secrets[$name] }
Write-Host "$repository can now deploy. You are the reviewer of any new staging and prod environment: add others in its settings."
